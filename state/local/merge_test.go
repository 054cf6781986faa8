package local

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
)

// trickle returns the changes of one round of a slow stream: a few rides in order, and a page of a queue.
func trickle(round uint64) contents {
	changes := rides(1, round*5, 5)
	changes[keyAt(1, round, 0)] = "page"
	if round%7 == 0 {
		changes[keyAt(1, round/7, 0)] = ""
	}
	return changes
}

func TestTheSmallTablesOfASlowStreamDoNotPileUp(t *testing.T) {
	a, want := newArchive(), contents{}
	s := a.open(t, newDir(t), nil)
	var files []File
	for round := range uint64(150) {
		write(t, s, trickle(round))
		maps.Copy(want, trickle(round))
		files = a.save(t, s.Checkpoint())
		require.Less(t, len(files), 4*tablesInMerge)
	}
	requireContents(t, s, want)
	requireContents(t, a.open(t, newDir(t), files), want)
}

func TestAMergeThatMeetsDamageSpoilsNoCheckpoint(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			a, dir := newArchive(), newDir(t)
			s := a.open(t, newDir(t), nil)
			want := rides(2, 0, 2000)
			write(t, s, want)
			files := a.save(t, s.Checkpoint())
			s = a.open(t, dir, files)
			require.NoError(t, damage(tablesOnDisk(t, s)[0]))

			for round := range uint64(2 * tablesInMerge) {
				s.Write(rides(1, 2000+round, 1).sorted())
				saved, err := a.trySave(s.Checkpoint())
				if err != nil {
					require.ErrorIs(t, err, ErrDisk)
					break
				}
				files = saved
			}
			s.Close()
			requireContents(t, a.open(t, dir, files), want)
		})
	}
}
