package payload

import (
	"slices"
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
			{formType, `{"email":"a@b.c","password":"100%;"}`}, {formType, "x=1&%45mail=a%40b.c"}, {formType, "x=1&[email]=a@b.c"},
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

// texts reads fields that take any text.
func texts(contentType, data string, names ...string) []string {
	var fields []Field
	for _, name := range names {
		fields = append(fields, Field{Name: name})
	}
	var results []string
	for _, value := range (Body{ContentType: contentType, Data: []byte(data)}).Read(fields) {
		if value.Unreadable {
			value.Text = Unreadable
		}
		results = append(results, value.Text)
	}
	return results
}

func TestDottedNames(t *testing.T) {
	for want, bodies := range map[string][]struct{ contentType, data string }{
		"a": {
			{jsonType, `{"user":{"email":"a"}}`}, {jsonType, `{"email":"b","USER":{"x":[1],"\u0045mail":"a"}}`},
			{jsonType, `{"user":{"email":"a"},"User":{"email":"a"}}`}, {jsonType, `{"user.email":"a"}`},
			{formType, "user.email=a"}, {formType, "user[email]=a&user[name]=b&user[tags][]=c"}, {formType, "User%5BEmail%5D=a&user.email=a"},
			{partsType, parts("name=\"user[email]\"\r\n\r\na")},
		},
		"": {
			{jsonType, `{"email":"a"}`}, {jsonType, `{"user":{}}`}, {jsonType, `{"user":null}`}, {jsonType, `{"user":"a"}`},
			{jsonType, `{"x":{"user":{"email":"a"}}}`}, {jsonType, `{"user":{"x":{"email":"a"}}}`},
			{formType, "user=a&email=a&useremail=a&user.email.x=a&x[user][email]=a"},
		},
		Unreadable: {
			{jsonType, `{"user":{"email":"a","EMAIL":"b"}}`}, {jsonType, `{"user":{"email":"a"},"USER":{"email":"b"}}`},
			{jsonType, `{"user":{"email":"a"},"user":{}}`}, {jsonType, `{"user":null,"user":{"email":"a"}}`},
			{jsonType, `{"user":{"email":"a"},"user.email":"b"}`}, {jsonType, `{"user":[{"email":"a"}]}`}, {jsonType, `{"user":{"email":{}}}`},
			{formType, "user.email=a&user[email]=b"}, {formType, "user[email][]=a"}, {formType, "user[][email]=a"},
			{formType, "user[0][email]=a"}, {formType, "user[0].email=a"}, {formType, "user[email]x=a"},
		},
	} {
		for _, b := range bodies {
			if got := texts(b.contentType, b.data, "user.email")[0]; got != want {
				t.Errorf("%q as %q: got %q, want %q", b.data, b.contentType, got, want)
			}
		}
	}
}

func TestNumbersAndBooleansAreText(t *testing.T) {
	for value, want := range map[string]string{
		"0": "0", "-12": "-12", "12345678901234567890": "12345678901234567890", "true": "true", "false": "false", "null": "",
		"1.0": Unreadable, "1e3": Unreadable, "1E3": Unreadable, "-0": Unreadable, "[1]": Unreadable, `7,"id":"7"`: "7", `7,"id":8`: Unreadable,
	} {
		if got := texts(jsonType, `{"id": `+value+` }`, "id")[0]; got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
	}
}

func TestSimilarNamesAreAllFound(t *testing.T) {
	for _, c := range []struct {
		contentType, data string
		names, want       []string
	}{
		{jsonType, `{"id":"a"}`, []string{"id", "ID"}, []string{"a", "a"}},
		{formType, "id=a", []string{"id", "ID"}, []string{"a", "a"}},
		{partsType, parts("name=id\r\n\r\na"), []string{"id", "ID"}, []string{"a", "a"}},
		{jsonType, `{"user":"a","username":"b"}`, []string{"user", "username", "user.id"}, []string{"a", "b", ""}},
		{jsonType, `{"user":{"id":"a","org":{"id":"b"}}}`, []string{"user", "user.id", "user.org.id"}, []string{Unreadable, "a", "b"}},
		{formType, "user=a&user.id=b", []string{"user", "user.id"}, []string{"a", "b"}},
	} {
		if got := texts(c.contentType, c.data, c.names...); !slices.Equal(got, c.want) {
			t.Errorf("%q in %q: got %q, want %q", c.names, c.data, got, c.want)
		}
	}
}

func TestFieldsAreUnreadablePastABound(t *testing.T) {
	const part = "name=id\r\n\r\na"
	for _, c := range []struct {
		name  string
		bound int
		read  func(n int) []string
	}{
		{"form fields", maxFormFields, func(n int) []string { return texts(formType, strings.Repeat("x=1&", n-1)+"id=a", "id") }},
		{"semicolons", maxFormFields, func(n int) []string { return texts(formType, strings.Repeat(";", n-2)+"&id=a", "id") }},
		{"parts", maxParts, func(n int) []string { return texts(partsType, parts(slices.Repeat([]string{part}, n)...), "id") }},
		{"members", maxMembers, func(n int) []string {
			return texts(jsonType, `{"user":{`+strings.Repeat(`"x":1,`, n-2)+`"id":"a"}}`, "user.id")
		}},
		{"depth", maxDepth, func(n int) []string {
			return texts(jsonType, strings.Repeat(`{"x":`, n)+`"a"`+strings.Repeat("}", n), strings.Repeat("x.", n-1)+"x")
		}},
		{"depth in a form", maxDepth, func(n int) []string {
			return texts(formType, "x"+strings.Repeat("[x]", n-1)+"=a", strings.Repeat("x.", n-1)+"x")
		}},
	} {
		if got := c.read(c.bound)[0]; got != "a" {
			t.Errorf("%s, at the bound: got %q, want a", c.name, got)
		}
		if got := c.read(c.bound + 1)[0]; got != Unreadable {
			t.Errorf("%s, past the bound: got %q, want %q", c.name, got, Unreadable)
		}
	}
	padded := parts("name=id\r\nX: " + strings.Repeat("x", maxPartHeaderSize) + "\r\n\r\na")
	if got := texts(partsType, padded, "id")[0]; got != Unreadable {
		t.Errorf("with long part headers: got %q, want %q", got, Unreadable)
	}
}

func TestReadQueryDoesNotAllocate(t *testing.T) {
	var value Value
	allocations := testing.AllocsPerRun(10, func() {
		value = ReadQuery("q=a%20b&filter[state]=open&key=k1&page=2", Field{Name: "key"})
	})
	if value.Text != "k1" || allocations != 0 {
		t.Errorf("got %+v with %v allocations, want k1 with none", value, allocations)
	}
}
