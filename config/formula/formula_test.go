package formula_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/expr-lang/expr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event/decode"
)

var record = map[string]string{
	"km": "2.1", "cents": "1250", "minutes": "12.34", "zero": "0", "method": "visa", "yes": "true", "no": "N",
	"code": "007", "seven": "7.0", "plate": "7E21", "long": "12345678901234567890123", "big": "9007199254740993",
	"cab.id": "42", "Trip Miles": "3", "city": "Zürich", "started": "14.03.2019 08h05",
	"stops":   `[{"at":[-73.9,40.7]},{"at":[-74,41]}]`,
	"charges": `[{"kind":"toll","cents":550},{"kind":"tip","cents":"200"},{"kind":"toll","cents":null}]`,
	"tags":    `["app","airport"]`,
}

func scope(t testing.TB) formula.Scope {
	garages := formula.NewTable("medallion")
	for _, row := range [][]string{{"42.0", "Queens", "1.5"}, {"007", "Bond", ""}} {
		require.NoError(t, garages.Add([]string{"Medallion", "Garage Name", "rate"}, row))
	}
	return formula.Scope{Lookups: map[string]*formula.Table{"garages": garages}}
}

func inputsOf(f decode.Formula, record map[string]string) (inputs []string) {
	for _, name := range f.Inputs {
		inputs = append(inputs, record[name])
	}
	return inputs
}

// evaluate returns the result, or the error after a "!".
func evaluate(t *testing.T, s formula.Scope, source string, record map[string]string) string {
	t.Helper()
	f, err := s.Compile(source)
	require.NoError(t, err, source)
	if f.Evaluate == nil {
		return record[f.Inputs[0]]
	}
	result, err := f.Evaluate(inputsOf(f, record))
	if err != nil {
		return "!" + err.Error()
	}
	return result
}

func check(t *testing.T, s formula.Scope, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		assert.Equal(t, want, evaluate(t, s, source, record), source)
	}
}

func TestANameNeedsNoEvaluation(t *testing.T) {
	for source, input := range map[string]string{
		"km": "km", "cab.id": "cab.id", "cab?.id": "cab.id", `cab["id"]`: "cab.id", "(km)": "km",
		`$env["Trip Miles"]`: "Trip Miles", `$env["garages"].id`: "garages.id", "count": "count", "date": "date",
	} {
		f, err := scope(t).Compile(source)
		require.NoError(t, err, source)
		assert.Nil(t, f.Evaluate, source)
		assert.Equal(t, []string{input}, f.Inputs)
	}
}

func TestNameReadsAnyField(t *testing.T) {
	fields := []string{"km", "cab.id", "Trip Miles", "a-b", "in", "nil", "1st", `"\`, "\x1b[2J", "$env", " a", "a?.b"}
	for _, field := range fields {
		f, err := formula.Scope{}.Compile(formula.Name(field))
		require.NoError(t, err, field)
		assert.Equal(t, []string{field}, f.Inputs)
	}
	assert.Equal(t, "cab.id", formula.Name("cab.id"))
}

func TestUseDecidesTheType(t *testing.T) {
	check(t, scope(t), map[string]string{
		`cents / 100`: "12.5", `km * 10`: "21", `-km`: "-2.1", `cents % 100`: "50", `2 ** 3`: "8", `0.1 + 0.2`: "0.3",
		`code + 1`: "8", `code == 7`: "true", `code == "7"`: "false", `code == "007"`: "true", `seven in [6, 7]`: "true",
		`km > 10`: "false", `km > "10"`: "true", `km < cents`: "true", `method < city`: "false", `km in 2..3`: "true",
		`method == 1`: "false", `method > 1`: `!"visa" is not a number`, `method * 2`: `!"visa" is not a number`,
		`yes && !no`: "true", `yes == true`: "true", `method ? 1 : 2`: `!"visa" is not true or false`,
		`method in ["visa", "amex"] ? "CRD" : "CSH"`: "CRD", `method not in ["visa"]`: "false",
		`if km > 1 { "far" } else { "near" }`: "far", `1 < km < 3`: "true",
		`cents + km`: "1252.1", `cents + "-" + km`: "1250-2.1", `"n" + (cents + km)`: "n1252.1",
		`string(cents) + km`: "12502.1",
	})
}

func TestIdsKeepTheirDigits(t *testing.T) {
	check(t, scope(t), map[string]string{
		`nothing ?? code`: "007", `yes ? long : code`: record["long"], `code + cents`: "0071250", `code == seven`: "false",
		`long + cents`: record["long"] + "1250", `plate + cents`: "7E211250", `big + 2`: "9007199254740995",
		`big == 9007199254740992`: "false", `big / 1`: record["big"], `string(code)`: "007",
		`big * big`: "!the result is too large for a whole number",
		`int(long)`: `!"1.23456789012346e+22" is too large for a whole number`,
	})
}

func TestTheResultDecidesWhatPlusDoes(t *testing.T) {
	check(t, formula.Scope{Result: formula.Text}, map[string]string{`cents + cab.id`: "125042", `cents + 1`: "1251"})
	check(t, formula.Scope{Result: formula.Whole}, map[string]string{`minutes * 60`: "740"})
	check(t, formula.Scope{Result: formula.Number}, map[string]string{
		`code + cents`: "1257", `method + km`: `!"visa" is not a number`, `cents + "." + code`: "1250.007",
		`(cents + 1) / 1000`: "1.2510",
	})
}

func TestNulls(t *testing.T) {
	check(t, scope(t), map[string]string{
		`nothing / 100`: "", `nothing + 1`: "", `-nothing`: "", `km / zero`: "", `nothing > 1`: "", `upper(nothing)`: "",
		`code + "-" + nothing`: "", `code + (nothing ?? "")`: "007", `(nothing ?? 0) + km`: "2.1",
		`nothing?.inner ?? km`: "2.1",
		`nothing == nil`:       "true", `nothing == ""`: "true", `nothing != "a"`: "true", `nothing == 0`: "false",
		`nothing > 1 ? "a" : "b"`: "b", `nothing in ["a"]`: "false", `nothing[0]`: "", `max(nothing, 1)`: "",
		`nothing > 1 || yes`: "true", `nothing > 1 && yes`: "", `nothing > 1 && no`: "false", `!nothing`: "",
		`(method * 2) ?? 1`: `!"visa" is not a number`, `nothing * method`: `!"visa" is not a number`,
	})
}

func TestLookups(t *testing.T) {
	check(t, scope(t), map[string]string{
		`garages[cab.id]?.garage_name`: "Queens", `garages[code]["Garage Name"]`: "Bond", `garages[7].garage_name`: "",
		`garages[nothing]?.rate ?? 1`: "1", `garages[code].rate ?? 1`: "1", `km * garages[42].rate`: "3.15",
		`code in garages`: "true", `method in garages`: "false", `garages[code] != nil`: "true",
		`{"visa": "CRD", "cash": "CSH"}[method]`: "CRD", `{7: "a"}[seven]`: "a", `{"a": 1}[method] ?? 2`: "2",
	})
}

func TestListsAndFunctions(t *testing.T) {
	check(t, scope(t), map[string]string{
		`stops[0].at[1]`: "40.7", `stops[-1].at[0]`: "-74", `stops[5].at`: "", `last(tags)`: "airport", `len(tags)`: "2",
		`"app" in tags`: "true", `join(tags, "+")`: "app+airport", `method[0]`: `!"visa" is not a list`,
		`find(charges, .kind == "tip").cents / 100`:                 "2",
		`charges | filter(.kind == "toll") | sum(.cents)`:           "550",
		`count(charges, .cents > 0)`:                                "2",
		`map(tags, upper(#))`:                                       `["APP","AIRPORT"]`,
		`any(tags, # startsWith "air") && !all(tags, # == "app")`:   "true",
		`split(started, " ")[1]`:                                    "08h05",
		`date(started, "02.01.2006 15h04")`:                         "2019-03-14 08:05:00",
		`date(started + "+0100", "02.01.2006 15h04-0700")`:          "2019-03-14T08:05:00+01:00",
		`date(method, "2006")`:                                      `!"visa" is not a time like "2006"`,
		`city[1:3] + city[-2:] + len(city) + indexOf(city, "rich")`: "ürch62",
		`trim(code, "0") + replace(km, ".", ",")`:                   "72,1",
		`round(km) + ceil(km) + floor(-km) + abs(-1) + min(km, 1)`:  "4",
		`method matches "^v.sa$"`:                                   "true",
	})
}

func TestWhatIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		`km /`: "ends too soon", `Trip Miles`: `$env["Trip Miles"]`,
		`let a = km; a + a`: "let is not", `km; km`: "not available",
		`now()`: "no function now", `uper(km)`: "did you mean upper?", `repeat("a", 1000000000)`: "no function repeat",
		`timezone("UTC")`: "no function", `toJSON($env)`: "no function", `reduce(tags, #acc + #acc)`: "no function",
		`km.String()`: "no methods", `$env`: "no value", `$env[method]`: "in quotes", `garages`: "no value",
		`1..1000000000`: "range", `map(1..9, #)`: "range", `any(tags, any(tags, true))`: "within a predicate",
		`map(tags, #index)`: "not available", `method matches method`: "in quotes", `method matches "("`: "missing closing",
		`garages[km].rat`: "did you mean rate?", `garages[km]`: "columns", `garages[km][method]`: "spelled out",
		`date(started, "%Y")`: "layout", `date(started, "2006 MST")`: "abbreviation", `upper(km, km)`: "arguments",
		`(km > 1) * 2`: "not a number", `{"a": 1}`: "at once",
		strings.Repeat("(", 40) + "km" + strings.Repeat(" ?: 1)", 40): "over 1000 parts",
		strings.Repeat("(", 10_000):                                   "limit",
	} {
		_, err := scope(t).Compile(source)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestNothingGrowsWithoutBound(t *testing.T) {
	large := map[string]string{
		"text": strings.Repeat("a", 40_000),
		"list": "[" + strings.Repeat("1,", 9_000) + "1]",
		"huge": "[" + strings.Repeat("1,", 400_000) + "1]",
	}
	for source, want := range map[string]string{
		`text + text`: "over 65536", `replace(text, "a", text)`: "over 65536", `replace(text, "", text)`: "over 65536",
		`join(list, text)`: "over 65536", `[text, text]`: "over 65536", `split(text, "")`: "over 65536",
		`map(list, text)`: "too much work", `all(list, # in list)`: "too much work", `sum(huge)`: "over 10000 elements",
		`huge matches "a"`: "no text of over", `trim(text, text)`: "at most", `10 ** 10 ** 10`: "not a finite number",
	} {
		assert.Contains(t, evaluate(t, formula.Scope{}, source, large), want, source)
	}
	assert.Equal(t, "9001", evaluate(t, formula.Scope{}, `sum(list, # * 1)`, large))
}

// On typed values that are not null, an expression means what it does to expr-lang's own machine.
func TestAgreesWithExprLang(t *testing.T) {
	typed := map[string]any{"a": 7, "b": -3, "x": 2.5, "s": "visa", "u": "Amex"}
	texts := map[string]string{}
	for name, value := range typed {
		texts[name] = fmt.Sprint(value)
	}
	grammar := map[byte][]string{
		'N': {"a", "b", "x", "4", "0.5", "len(s)", "(N + N)", "(N - N)", "N * N", "N / 4", "(- N)", "(B ? N : N)", "abs(N)",
			"round(N)", "floor(N)", "ceil(N)", "int(N)", "max(N, N)", "min(N, N)", "a % 4", "indexOf(T, T)"},
		'T': {"s", "u", `"a"`, "s[1:3]", "upper(T)", "lower(T)", `(T + "-" + T)`, "(B ? T : T)", `replace(T, "a", T)`},
		'B': {"true", "a > b", "false", `s == "visa"`, "a in 1..7", "x < 1", "(N <= N)", "(N == N)", "(T != T)", "(T < T)",
			"(B && B)", "(B or B)", "!(B)", "(T contains T)", "(T startsWith T)", "(T in [T, T])"},
	}
	random := rand.New(rand.NewPCG(1, 0))
	var grow func(symbol byte, depth int) string
	grow = func(symbol byte, depth int) string {
		choices := grammar[symbol]
		if depth == 0 {
			choices = choices[:4]
		}
		var b strings.Builder
		for _, c := range []byte(choices[random.IntN(len(choices))]) {
			if grammar[c] != nil {
				b.WriteString(grow(c, depth-1))
			} else {
				b.WriteByte(c)
			}
		}
		return b.String()
	}
	for i := range 3000 {
		source := grow("NTB"[i%3], 3)
		want, err := expr.Eval(source, typed)
		require.NoError(t, err, source)
		got := evaluate(t, formula.Scope{}, source, texts)
		if number, err := strconv.ParseFloat(got, 64); i%3 == 0 && err == nil {
			require.InDelta(t, want, number, 1e-9, source)
		} else {
			require.Equal(t, fmt.Sprint(want), got, source)
		}
	}
}

func TestConcurrentUse(t *testing.T) {
	f, err := scope(t).Compile(`sum(list, # * 2) + n`)
	require.NoError(t, err)
	var group sync.WaitGroup
	for n := range 8 {
		group.Go(func() {
			for range 200 {
				result, _ := f.Evaluate([]string{fmt.Sprintf("[%d,1]", n), strconv.Itoa(n)})
				assert.Equal(t, strconv.Itoa(3*n+2), result)
			}
		})
	}
	group.Wait()
}

func TestCanonical(t *testing.T) {
	assert.Equal(t, `a in [ "x y" ] ? 1 : 2`, formula.Canonical("a in['x y']?1:2 // a comment"))
}

func FuzzFormula(f *testing.F) {
	f.Add(`garages[a]?.rate ?? a[1:-1] + find(a, .b > 1)[0] / 0`, `[{"b":2}]`)
	f.Add(`a | split(a) | join(a) | trim(a) | date("06")`, "é")
	s := scope(f)
	f.Fuzz(func(t *testing.T, source, input string) {
		compiled, err := s.Compile(source)
		if err != nil || compiled.Evaluate == nil {
			return
		}
		inputs := make([]string, len(compiled.Inputs))
		for i := range inputs {
			inputs[i] = input
		}
		result, _ := compiled.Evaluate(inputs)
		require.LessOrEqual(t, len(result), 1<<20+3*len(input))
	})
}

func BenchmarkEvaluate(b *testing.B) {
	for _, source := range []string{
		`km / 1.609344`, `cents / 100`, `method in ["visa", "amex"] ? "CRD" : "CSH"`,
		`garages[cab.id]?.rate`, `stops[0].at[1]`,
	} {
		f, err := scope(b).Compile(source)
		require.NoError(b, err)
		inputs := inputsOf(f, record)
		b.Run(source, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = f.Evaluate(inputs)
			}
		})
	}
}
