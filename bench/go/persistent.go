package main

type version struct {
	left, right *version
	key, value  int32
}

func (m *version) put(key, value int32) *version {
	switch {
	case m == nil:
		return &version{nil, nil, key, value}
	case key < m.key:
		return &version{m.left.put(key, value), m.right, m.key, m.value}
	case key > m.key:
		return &version{m.left, m.right.put(key, value), m.key, m.value}
	}
	return &version{m.left, m.right, key, value}
}

func (m *version) get(key int32) int64 {
	switch {
	case m == nil:
		return 0
	case key < m.key:
		return m.left.get(key)
	case key > m.key:
		return m.right.get(key)
	}
	return int64(m.value)
}

// persistent updates a search tree by copying the path, and keeps a window of earlier versions.
func persistent(j *job) (sum int64) {
	const keys, updates, kept, updatesPerVersion = 200_000, 300_000, 256, 256
	r := seed
	maps, versions := make([]*version, j.scale), make([]*version, kept*j.scale)
	for i, n := int64(0), j.steps(updates); i < n; i++ {
		which, key := r.below(j.scale), int32(r.below(keys))
		maps[which] = maps[which].put(key, int32(i))
		if i%updatesPerVersion == 0 {
			oldest := &versions[i/updatesPerVersion%int64(len(versions))]
			sum += (*oldest).get(key)
			*oldest = maps[which]
		}
		j.gaps.step(i)
	}
	return sum
}
