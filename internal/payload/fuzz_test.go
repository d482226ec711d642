package payload

import (
	"bytes"
	"encoding/json"
	"net/url"
	"testing"
)

// If an application written in Go would find a value in a body, Read must return that value or report it as
// unreadable.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		`{"email":"a@b.c"}`, `{"EMAIL":"a","email":null} x`, `{"e\u006dail":"\ud800"}`, "email=a&Email=b;c", `{"a":[1,{"b":2}],"email":"a"}`,
		`{"user":{"id":12},"USER":{"Id":"12"}}`, `{"user":[{"id":1}],"user.id":true}`, "user[id]=1&user.id=1&user[0][id]=2",
		parts("name=email\r\n\r\na", "name=\"user[id]\"\r\n\r\n1"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded struct {
			Email string
			User  struct{ ID json.Number }
		}
		_ = json.NewDecoder(bytes.NewReader(data)).Decode(&decoded) // An application may use a partial result.
		form, _ := url.ParseQuery(string(data))
		id := decoded.User.ID.String()
		for _, c := range []struct{ contentType, name, appValue string }{
			{jsonType, "email", decoded.Email}, {formType, "email", decoded.Email}, {partsType, "email", decoded.Email},
			{jsonType, "user.id", id}, {formType, "user.id", id}, {partsType, "user.id", id},
			{formType, "email", form.Get("email")}, {formType, "user.id", form.Get("user.id")}, {formType, "user.id", form.Get("user[id]")},
		} {
			got := texts(c.contentType, string(data), c.name)[0]
			if c.appValue != "" && got != Unreadable && got != c.appValue {
				t.Errorf("as %s, the application reads %s as %q, and Read as %q", c.contentType, c.name, c.appValue, got)
			}
		}

		query := ReadQuery(string(data), Field{Name: "email"})
		if want := form.Get("email"); want != "" && !query.Unreadable && query.Text != want {
			t.Errorf("the application reads the query as %q, and ReadQuery as %q", want, query.Text)
		}
		isInvalid := len(bytes.TrimSpace(data)) > 0 && !json.Valid(data)
		if got := email(jsonType, string(data)); isInvalid && got != Unreadable {
			t.Errorf("invalid JSON is read as %q, want %q", got, Unreadable)
		}
	})
}
