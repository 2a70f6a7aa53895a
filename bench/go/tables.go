package main

type row struct {
	next  *row
	value int64
}

type group struct {
	next *group
	key  []byte
	rows *row
	hash int64
}

type table struct {
	buckets []*group
	count   int
}

func (t *table) bucket(hash int64) **group { return &t.buckets[hash&int64(len(t.buckets)-1)] }

func (t *table) resize(size int) {
	old := t.buckets
	t.buckets = make([]*group, size)
	for _, g := range old {
		for g != nil {
			next := g.next
			g.next, *t.bucket(g.hash) = *t.bucket(g.hash), g
			g = next
		}
	}
}

func (t *table) add(hash, value int64) {
	key, g := filled(int(8+hash%24), byte(hash)), *t.bucket(hash)
	for g != nil && g.hash != hash {
		g = g.next
	}
	if g == nil {
		if t.count++; t.count > len(t.buckets) {
			t.resize(2 * len(t.buckets))
		}
		g = &group{*t.bucket(hash), key, nil, hash}
		*t.bucket(hash) = g
	}
	g.rows = &row{g.rows, value}
}

func (t *table) total() (sum int64) {
	for _, g := range t.buckets {
		for ; g != nil; g = g.next {
			for r := g.rows; r != nil; r = r.next {
				sum += r.value + int64(g.key[0])
			}
		}
	}
	return sum
}

// tables groups rows into hash tables that grow by doubling, and keeps the last few.
func tables(j *job) (sum int64) {
	const keptCount, batches, rows, leastBuckets = 16, 400, 40_000, 8
	r, kept := seed, make([]*table, keptCount*j.scale)
	for batch, n := 0, int(j.steps(batches)); batch < n; batch++ {
		keys, t := int64(64)<<r.below(11), &table{}
		t.resize(leastBuckets)
		for i := int64(0); i < rows; i++ {
			t.add(r.below(keys)*40503, i)
			j.gaps.step(i)
		}
		if old := kept[batch%len(kept)]; old != nil {
			sum += old.total()
		}
		kept[batch%len(kept)] = t
		j.gaps.resume()
	}
	return sum
}
