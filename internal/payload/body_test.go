package payload

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
)

const (
	jsonType  = "application/json"
	formType  = "application/x-www-form-urlencoded"
	partsType = "multipart/form-data; boundary=B"
)

func parts(headersAndValues ...string) string {
	var text strings.Builder
	for _, part := range headersAndValues {
		text.WriteString("--B\r\nContent-Disposition: form-data; " + part + "\r\n")
	}
	return text.String() + "--B--\r\n"
}

func email(contentType, data string) string {
	return emailOf(Body{ContentType: contentType, Data: []byte(data)})
}

// Unreadable stands for an unreadable value in the tests' tables.
const Unreadable = "unreadable"

func foldEmail(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func emailOf(body Body) string {
	value := body.Read([]Field{{Name: "email", Normalize: foldEmail, TextOnly: true}})[0]
	if value.Unreadable {
		return Unreadable
	}
	return foldEmail(value.Text)
}

func TestExtract(t *testing.T) {
	for want, bodies := range map[string][]struct{ contentType, data string }{
		foldEmail("a@b.c"): {
			{jsonType, `{"email":"a@b.c"}`}, {"", ` {"x":{"email":"z"},"EMAIL":" A@b.c"} `}, {"text/plain; charset=UTF-8", `{"\u0065mail":"a@b.c"}`},
			{jsonType, `{"email":"a@b.c","Email":"A@B.C"}`}, {";;", `{"email":"a@b.c"}`},
			{formType, `{"email":"a@b.c","password":"100%;"}`}, {formType, "x=1&%45mail=a%40b.c"},
			{partsType, parts("name=x\r\n\r\ny", "name=\"Email\"\r\n\r\na@b.c")}, {partsType, `{"email":"a@b.c"}`},
		},
		"": {
			{jsonType, ""}, {jsonType, " \n"}, {jsonType, "{}"}, {jsonType, "null"}, {jsonType, `{"email":""}`}, {jsonType, `{"email":null}`},
			{jsonType, `{"password":"x","data":{"email":"a@b.c"}}`}, {formType, "password=x&email="}, {partsType, parts("name=x\r\n\r\ny")},
		},
		Unreadable: {
			{jsonType, `{"email":"a@b.c","EMAIL":"d@b.c"}`}, {jsonType, `{"email":"a@b.c","email":null}`}, {jsonType, `{"email":"","email":"a@b.c"}`},
			{jsonType, `{"email":["a@b.c"]}`}, {jsonType, `{"email":1}`}, {jsonType, `[{"email":"a@b.c"}]`},
			{jsonType, `{"email":"a@b.c"`}, {jsonType, `{"email":"a@b.c",}`}, {jsonType, `{"email":"a@b.c"}{}`}, {jsonType, `{email:"a@b.c"}`},
			{jsonType, "\uFEFF" + `{"email":"a@b.c"}`}, {jsonType, "email=a@b.c"}, {jsonType, "\x1f\x8b\x08"}, {jsonType + "; charset=utf-7", `{"+AGU-mail":"a"}`},
			{formType, "email=a@b.c&email=d@b.c"}, {formType, "email[]=a@b.c"}, {formType, "x=1;email=a@b.c"}, {formType, "email=%zz"},
			{formType, `{"email":"a@b.c","x":"&email=d@b.c&"}`}, {formType, `{&email=a@b.c`}, {formType, "{\x00\"\x00"}, {formType + "," + jsonType, "{}"},
			{partsType, parts("name=email; filename=f\r\n\r\na@b.c")}, {partsType, "--B\r\nContent-Disposition: form-data; name=x\r\n\r\ncut"},
			{partsType, parts("name=email\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n=61@b.c")},
			{partsType, parts("name=x;name*=utf-8''y\r\n\r\na@b.c")}, {"multipart/form-data", parts("name=email\r\n\r\na@b.c")},
			{jsonType, `{"padding":"` + strings.Repeat("x", MaxBodySize) + `"}`},
		},
	} {
		for _, b := range bodies {
			if got := email(b.contentType, b.data); got != want {
				t.Errorf("%.100q as %q: got %q, want %q", b.data, b.contentType, got, want)
			}
		}
	}
	if got := emailOf(Body{Compressed: true, Data: []byte("{}")}); got != Unreadable {
		t.Errorf("the field of a compressed body is %q, want %q", got, Unreadable)
	}
}

// If an application written in Go would find an address in a body, extract must return the hash of that address or
// Unreadable.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{`{"email":"a@b.c"}`, `{"EMAIL":"a","email":null} x`, `{"e\u006dail":"\ud800"}`, "email=a&Email=b;c", `{"a":[1,{"b":2}],"email":"a"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded struct{ Email string }
		_ = json.NewDecoder(bytes.NewReader(data)).Decode(&decoded) // An application may use a partial result.
		form, _ := url.ParseQuery(string(data))
		for _, c := range []struct{ contentType, appValue string }{{jsonType, decoded.Email}, {formType, decoded.Email}, {partsType, decoded.Email}, {formType, form.Get("email")}} {
			if got := email(c.contentType, string(data)); c.appValue != "" && got != Unreadable && got != foldEmail(c.appValue) {
				t.Errorf("as %s the application reads %q, and we %q", c.contentType, c.appValue, got)
			}
		}
		if got := email(jsonType, string(data)); got != Unreadable && len(bytes.TrimSpace(data)) > 0 {
			if !json.Valid(data) {
				t.Errorf("invalid JSON is read as %q, want %q", got, Unreadable)
			}
			if got != "" && got != foldEmail(decoded.Email) {
				t.Errorf("we read %q, and the application %q", got, decoded.Email)
			}
		}
	})
}
