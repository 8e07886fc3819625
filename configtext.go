package retry

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// String returns the text form, which [Config.Set] reads back unchanged.
func (c Config) String() string {
	var pairs []string
	for i, value := range c.values {
		if value == "" {
			continue
		}
		if quoted := strconv.Quote(value); quoted != `"`+value+`"` || strings.ContainsFunc(value, isSeparator) || strings.ContainsAny(value, "='") {
			value = quoted
		}
		pairs = append(pairs, keys[i].name+"="+value)
	}
	return strings.Join(pairs, " ")
}

func isSeparator(r rune) bool { return r == ',' || r == ';' || r == '\uFEFF' || unicode.IsSpace(r) }

// pair matches key=value, with the value bare or in double or single quotes.
var pair = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([\w-]+)[\t\pZ]*=[\t\pZ]*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s\pZ,;="']*)([\s\pZ,;]|$)`)
})

// Set reads the text form: key=value pairs, separated by spaces, commas,
// semicolons or line ends. With String, it makes a *Config a [flag.Value].
func (c *Config) Set(text string) error {
	var settings []setting
	// One pair more than there are keys is enough to find a fault among them.
	for len(settings) <= len(keys) {
		if text = strings.TrimLeftFunc(text, isSeparator); text == "" {
			break
		}
		m := pair().FindStringSubmatch(text)
		if m == nil {
			// A fault in what came before explains more, as in "max_elapsed=5 s".
			if err := new(Config).add(settings); err != nil {
				return err
			}
			return configError("expected key=value at %.40q", text)
		}
		value := m[2]
		if strings.HasPrefix(value, `"`) {
			var err error
			if value, err = strconv.Unquote(value); err != nil {
				return configError("%s is %.40q: bad quoting", m[1], m[2])
			}
		} else {
			value = strings.Trim(value, "'")
		}
		settings, text = append(settings, setting{m[1], value}), text[len(m[0]):]
	}
	return c.add(settings)
}

// MarshalText returns the text form, so a Config is written to JSON and YAML as
// a string.
func (c Config) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads the text form.
func (c *Config) UnmarshalText(text []byte) error { return c.Set(string(text)) }

// UnmarshalJSON reads an object, or a string in the text form.
func (c *Config) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		return c.Set(text)
	}
	// A map would hide a key that is given twice.
	d := json.NewDecoder(bytes.NewReader(data))
	if open, _ := d.Token(); open != json.Delim('{') {
		return configError("expected an object or a string, not %.40q", data)
	}
	var settings []setting
	for d.More() {
		token, err := d.Token()
		var raw json.RawMessage
		if err = errors.Join(err, d.Decode(&raw)); err != nil {
			return configError("%w", err)
		}
		var s setting
		s.key, _ = token.(string)
		if json.Unmarshal(raw, &s.value) != nil && raw[0] != '{' && raw[0] != '[' {
			s.value = string(raw) // a number or a boolean
		}
		settings = append(settings, s)
	}
	return c.add(settings)
}

// UnmarshalYAML reads a mapping, or a string in the text form. It has the
// signature that the common YAML libraries accept without being imported.
func (c *Config) UnmarshalYAML(decode func(any) error) error {
	var mapping map[string]yamlScalar
	if err := decode(&mapping); err != nil {
		var text string
		if decode(&text) != nil {
			return configError("%w", err)
		}
		return c.Set(text)
	}
	var settings []setting
	for _, k := range slices.Sorted(maps.Keys(mapping)) {
		settings = append(settings, setting{k, string(mapping[k])})
	}
	return c.add(settings)
}

// A yamlScalar is a value as it was written. A list or a mapping leaves it
// empty, so that add can report it by its key.
type yamlScalar string

func (s *yamlScalar) UnmarshalYAML(decode func(any) error) error {
	_ = decode((*string)(s))
	return nil
}

func readDuration(s string) (string, error) {
	if _, err := strconv.ParseFloat(s, 64); err == nil && s != "0" {
		return "", errors.New("a duration needs a unit, as in 250ms or 2s")
	}
	d, err := time.ParseDuration(strings.ToLower(s))
	if err != nil {
		return "", errors.New("expected a duration such as 250ms, 2s or 1m30s")
	}
	return d.String(), nil
}

func readNumber(s string) (string, error) {
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return "", errors.New("expected a number such as 1.5")
	}
	return strconv.FormatFloat(f, 'g', -1, 64), nil
}

func readCount(s string) (string, error) {
	n, err := strconv.ParseInt(s, 10, 32)
	if err != nil {
		return "", errors.New("expected a whole number below two billion")
	}
	return strconv.FormatInt(n, 10), nil
}

func readAttempts(s string) (string, error) {
	if strings.EqualFold(s, "unlimited") {
		return "unlimited", nil
	}
	if n, err := readCount(s); err == nil {
		return n, nil
	}
	return "", errors.New("expected a whole number or unlimited")
}

func readJitter(s string) (string, error) {
	if s = strings.ToLower(s); slices.Contains(jitterNames[:], s) {
		return s, nil
	}
	return "", errors.New("expected one of " + strings.Join(jitterNames[:], ", "))
}

func readSwitch(s string) (string, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return "true", nil
	case "false", "no", "off", "0":
		return "false", nil
	}
	return "", errors.New("expected true or false")
}
