package embedded

import (
	"context"
	"net"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"rls/internal/limiter/script"
)

// engineLife is how many keys an engine sees before it is replaced. miniredis never forgets a key's name.
const engineLife = 20_000

var countingScript = redis.NewScript(script.Source)

// engine is a miniredis with no port, which holds keys only while it runs a script.
type engine struct {
	server   *miniredis.Miniredis
	client   *redis.Client
	keysSeen int
}

func newEngine() *engine {
	server := miniredis.NewMiniRedis()
	client := redis.NewClient(&redis.Options{
		Dialer:                   func(context.Context, string, string) (net.Conn, error) { return server.Dial() },
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		MaxRetries:               -1,
		ReadTimeout:              -1,
		WriteTimeout:             -1,
	})
	return &engine{server: server, client: client}
}

func (e *engine) isWornOut() bool { return e.keysSeen > engineLife }

// run lends the request's keys to miniredis, runs the script, and moves them back into the table.
func (e *engine) run(request script.Request, keys *table, now func() time.Time) ([]any, error) {
	e.keysSeen += len(request.Keys)
	db := e.server.DB(0)
	for _, key := range request.Keys {
		if value, found := keys.get(key); found {
			_ = db.Set(key, value) // fails only on a key of another type
		}
	}

	reply, err := countingScript.Run(context.Background(), e.client, request.Keys, request.Args).Slice()

	finished := now()
	for _, key := range request.Keys {
		value, missing := db.Get(key)
		ttl := db.TTL(key)
		switch {
		case missing != nil:
			keys.delete(key)
		case ttl > 0: // a lent key has no TTL until the script writes it
			keys.set(key, value, finished.Add(ttl))
		}
		db.Del(key)
	}
	return reply, err
}

// close closes the client first, because a dial after the server's end would start it again.
func (e *engine) close() {
	_ = e.client.Close() // an in-memory pipe has nothing to report
	e.server.Close()
}
