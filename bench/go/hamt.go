package main

import "unsafe"

const trieLevels, trieWays = 5, 16

// A trie's level says whether its children are tries or leaves. An interface would double its size.
type trie [trieWays]unsafe.Pointer

type leaf struct {
	note  *byte
	value int64
}

func putInTrie(from unsafe.Pointer, level int, key uint64, value int64) unsafe.Pointer {
	if level == trieLevels {
		return unsafe.Pointer(&leaf{nil, value + trieTotal(from, level)})
	}
	var child unsafe.Pointer
	if from != nil {
		child = (*trie)(from)[key%trieWays]
	}
	child = putInTrie(child, level+1, key/trieWays, value)
	made := new(trie)
	if from != nil {
		*made = *(*trie)(from)
	}
	made[key%trieWays] = child
	return unsafe.Pointer(made)
}

func trieTotal(node unsafe.Pointer, level int) (sum int64) {
	if node == nil {
		return 0
	}
	if level == trieLevels {
		return (*leaf)(node).value
	}
	for _, child := range (*trie)(node) {
		sum += trieTotal(child, level+1)
	}
	return sum
}

// hamt updates a persistent 16-way trie by path copying, and keeps 64 old versions.
func hamt(j *job) int64 {
	const versionCount, updates = 64, 3_000_000
	r, versions := seed, make([]unsafe.Pointer, versionCount)
	var root unsafe.Pointer
	for i := range j.steps(updates) {
		root = putInTrie(root, 0, r.next(), i&1023)
		if i%1000 == 0 {
			versions[i/1000%versionCount] = root
		}
	}
	return trieTotal(root, 0) + trieTotal(versions[7], 0)
}
