package script

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"rls/internal/testenv"
)

// The script itself is tested in internal/store, on every store.

func TestExampleOfTheREADME(t *testing.T) {
	key, err := base64.RawURLEncoding.DecodeString("FAOyBkC5_0mODLFPYo41ZQ")
	testenv.Must(t, err)
	op := &Op{Key: Key(key), Params: Params{Limit: Limit{Count: 10, Window: time.Minute}, Need: 1, Cost: 1}}
	transactions := []*Transaction{{Ops: []*Op{op}}}

	request := (&Encoder{Prefix: "rls:"}).Encode(transactions)
	example := fmt.Sprintf("KEYS[1]  %s\nARGV[1]%s\nARGV[2]  % x\nARGV[3]  %s\nARGV[4]%s\n",
		request.Keys[0], request.Args[0], request.Args[1], request.Args[2], request.Args[3])
	if !strings.Contains(testenv.ReadFile(t, "README.md"), example) {
		t.Errorf("README.md does not show the request:\n%s", example)
	}

	testenv.Must(t, Decode([]any{int64(232001), int64(5)}, transactions))
	if want := (Outcome{Status: Committed, Wait: 58 * time.Second, Used: 5}); op.Outcome != want {
		t.Errorf("the outcome is %+v, want %+v", op.Outcome, want)
	}
}

func TestReplyOfAnotherShapeIsAnError(t *testing.T) {
	for _, reply := range [][]any{nil, {int64(1)}, {int64(1), "5"}, {int64(1), int64(5), int64(2)}, {int64(1), int64(5), "x"}} {
		if Decode(reply, []*Transaction{{Ops: []*Op{{}}}}) == nil {
			t.Errorf("%v was accepted", reply)
		}
	}
}
