package model

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"sync"

	"github.com/tipstream/tipstream/event"
)

// MaxBytes bounds the file of a model.
const MaxBytes = 64 << 20

// format 2 brought counting forests, and bills that count each charge once.
const format = 2

// file is a model as it is stored.
type file struct {
	Format int `json:"tipstream_model"`
	// Checksum is the CRC-32 of Model with no spaces.
	Checksum uint32          `json:"crc32"`
	Model    json.RawMessage `json:"model"`
}

// BuiltinName is the name of the model that is compiled in.
const BuiltinName = "builtin"

//go:embed builtin.json
var builtin []byte

// Builtin returns the model that is compiled in.
func Builtin() *Model { return loadBuiltin() }

var loadBuiltin = sync.OnceValue(func() *Model {
	m, _, err := decode(builtin)
	if err != nil {
		panic(err) // Unreachable: a test reads the same bytes.
	}
	return m
})

// Encode returns the model's file.
func (m *Model) Encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(file{format, crc32.ChecksumIEEE(body), body})
	return append(data, '\n'), err
}

// Load reads a model's file, of this format or an earlier one.
func Load(data []byte) (*Model, error) {
	m, version, err := decode(data)
	if err == nil && version == 1 {
		m.upgradeFormat1()
	}
	return m, err
}

func decode(data []byte) (m *Model, version int, err error) {
	var f file
	var body bytes.Buffer
	err = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &f)
	switch {
	case f.Format > format:
		return nil, 0, fmt.Errorf("the model is of format %d, from a newer tipstream: upgrade this one", f.Format)
	case err != nil || f.Format < 1:
		return nil, 0, errors.New("it is not a tipstream model, or is cut off")
	case json.Compact(&body, f.Model) != nil || crc32.ChecksumIEEE(body.Bytes()) != f.Checksum:
		return nil, 0, errors.New("the model is damaged: its checksum is wrong")
	}
	m = &Model{}
	if err := json.Unmarshal(f.Model, m); err != nil {
		return nil, 0, fmt.Errorf("the model is damaged: %w", err)
	}
	if err := m.prepare(); err != nil {
		return nil, 0, err
	}
	if err := checkName(m.Name); err != nil {
		return nil, 0, err
	}
	return m, f.Format, nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func checkName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("a model's name must be up to 64 letters, digits, dots, - and _, not %q", name)
	}
	return nil
}

// CheckNewName refuses a name that a user may not give a model.
func CheckNewName(name string) error {
	if IsLearned(name) {
		return fmt.Errorf("names like %s are for the learner's own versions, which it deletes: "+
			"choose another with --model-name", name)
	}
	return checkName(name)
}

// finish names a new model, by its content unless a name is given, and prepares it.
func (m *Model) finish(name string) error {
	if m.Name = name; name == "" {
		body, err := json.Marshal(m)
		if err != nil {
			return err
		}
		m.Name = fmt.Sprintf("%s-%.4x", m.Card.Kind, sha256.Sum256(body))
	}
	if err := CheckNewName(m.Name); err != nil {
		return err
	}
	return m.prepare()
}

// prepare checks a model, so that scoring cannot fail, and builds its tables.
func (m *Model) prepare() error {
	lacksRates := m.Rates == nil && (m.Tipped == nil || m.Amount == nil || m.Recorded != nil)
	if lacksRates || m.FlatRate < 0 || m.Card.Kind == Learned && m.Recorded == nil {
		return errors.New("the model is damaged: a part is missing")
	}
	err := errors.Join(
		m.Rates.prepare(true), m.Recorded.prepare(false),
		m.Tipped.prepare(1), m.Amount.prepare(1), m.Class.prepare(event.TipClasses),
	)
	if err == nil {
		m.findPlaces()
	}
	return err
}

func (m *Model) findPlaces() {
	var places []int
	for _, forest := range []*CountingForest{m.Rates, m.Recorded} {
		if forest != nil {
			places = append(places, forest.places...)
		}
	}
	for _, predictor := range []*Predictor{m.Tipped, m.Amount, m.Class} {
		if predictor != nil {
			places = append(places, predictor.places...)
		}
	}
	slices.Sort(places)
	m.places = slices.Compact(places)
}
