package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state"
)

// role is one of the streams that a pipeline may have in NATS. A bucket is a stream too.
type role struct {
	holds string
	// The stream's name is the pipeline's, in capitals, between these.
	prefix, suffix string
	// If they are set, one of its subjects is the pipeline's name between these. That tells the
	// checkpoints of "a" from the output of "a_checkpoints", and "taxi" from "Taxi".
	subjectPrefix, subjectSuffix string
}

var (
	outputRole = &role{holds: "predictions and all other output", subjectSuffix: ".predictions.*"}
	blobsRole  = &role{
		holds: "checkpoints", suffix: "_CHECKPOINTS", subjectPrefix: "_tipstream.", subjectSuffix: ".checkpoints.>",
	}
	rejectsRole = &role{
		holds: "older rejects", suffix: "_REJECTS", subjectPrefix: "_tipstream.", subjectSuffix: ".rejects",
	}
	modelsRole    = &role{holds: "models", prefix: "OBJ_", suffix: "_MODELS"}
	servingRole   = &role{holds: "which model serves", prefix: "KV_", suffix: "_MODELS"}
	replaysRole   = &role{holds: "the register of replays", prefix: "KV_", suffix: "_REPLAYS"}
	bookmarksRole = &role{holds: "the places of durable subscribers", prefix: "KV_", suffix: "_BOOKMARKS"}
	stateRole     = &role{holds: "the pipeline's state", prefix: "KV_", suffix: "_STATE"}

	// roles are in the order of deletion. The state goes last, since it says what else is to go.
	roles = []*role{outputRole, rejectsRole, blobsRole, modelsRole, servingRole, replaysRole, bookmarksRole, stateRole}
)

// stream is a stream that is named like a pipeline's.
type stream struct {
	role  *role
	name  string
	bytes uint64
	// owner is the pipeline's name as it is spelled, or empty if the stream has it only in capitals.
	owner string
}

// match returns the name, in capitals, of the pipeline for which a stream has the role.
func (r *role) match(info *jetstream.StreamInfo) (capitals string, _ stream, ok bool) {
	found := stream{role: r, name: info.Config.Name, bytes: info.State.Bytes}
	capitals, ok = between(found.name, r.prefix, r.suffix)
	if !ok || capitals != strings.ToUpper(capitals) {
		return "", found, false
	}
	if r.subjectSuffix == "" {
		isBucket := len(info.Config.Subjects) > 0 && strings.HasPrefix(info.Config.Subjects[0], "$")
		return capitals, found, isBucket
	}
	for _, subject := range info.Config.Subjects {
		if owner, ok := between(subject, r.subjectPrefix, r.subjectSuffix); ok && strings.ToUpper(owner) == capitals {
			found.owner = owner
			return capitals, found, true
		}
	}
	return "", found, false
}

// spelledOtherwise reports whether the state under a name is that of a pipeline whose name differs in case.
func spelledOtherwise(ctx context.Context, js jetstream.JetStream, name string) bool {
	output, err := js.Stream(ctx, strings.ToUpper(name))
	if err != nil {
		return false
	}
	_, found, ok := outputRole.match(output.CachedInfo())
	return ok && found.owner != name
}

func between(text, prefix, suffix string) (middle string, ok bool) {
	rest, starts := strings.CutPrefix(text, prefix)
	middle, ends := strings.CutSuffix(rest, suffix)
	return middle, starts && ends && middle != ""
}

// family is the streams that are named for one pipeline, in the order of the roles.
type family struct {
	capitals string
	streams  []stream
}

func listFamilies(ctx context.Context, js jetstream.JetStream) (map[string]family, error) {
	var infos []*jetstream.StreamInfo
	lister := js.ListStreams(ctx)
	for info := range lister.Info() {
		infos = append(infos, info)
	}
	if err := lister.Err(); err != nil {
		return nil, fmt.Errorf("asking NATS for its streams: %w", err)
	}
	families := map[string]family{}
	for _, role := range roles {
		for _, info := range infos {
			if capitals, found, ok := role.match(info); ok {
				families[capitals] = family{capitals, append(families[capitals].streams, found)}
			}
		}
	}
	return families, nil
}

func hasRole(streams []stream, r *role) bool {
	return slices.ContainsFunc(streams, func(s stream) bool { return s.role == r })
}

// pipeline reports false if the streams are another program's, such as a lone bucket ORDERS_STATE.
func (f family) pipeline(ctx context.Context, js jetstream.JetStream) (p Pipeline, found bool, err error) {
	marked, err := state.Deleting(ctx, js, f.capitals)
	if err != nil {
		return p, false, err
	}
	deleting := strings.ToUpper(marked) == f.capitals
	name, certain := strings.ToLower(f.capitals), true
	if spelled := slices.IndexFunc(f.streams, func(s stream) bool { return s.owner != "" }); deleting {
		name = marked
	} else if spelled >= 0 {
		name = f.streams[spelled].owner
	} else {
		certain = false
	}

	p, err = Describe(ctx, js, name)
	if certain && err != nil {
		return p, false, err
	}
	if deleting {
		p.Phase = Deleting
	}
	if certain || err == nil && p.hasRun() {
		p.streams = f.streams
		return p, true, nil
	}
	// "train" and "replay" may come before the first worker.
	p = neverRun(name)
	p.streams = slices.DeleteFunc(f.streams, func(s stream) bool { return s.role == stateRole })
	return p, hasRole(p.streams, modelsRole) && hasRole(p.streams, servingRole) || hasRole(p.streams, replaysRole), nil
}
