// Snapshots, as memlab reads them.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import memlab from '@memlab/heap-analysis';
import {ODD_NAME, play} from './run.js';

const LINK = 32;

async function load(path) {
  const heap = await memlab.getFullHeapFromFile(path);
  const nodes = [];
  heap.nodes.forEach(node => void nodes.push(node));
  const roots = kind => nodes.find(node => node.name === `(${kind})`).references;
  const [globals] = roots('registered slots');
  return {nodes, roots, global: index => edge(globals.toNode, index).toNode};
}

const edge = (node, name) => node.references.find(each => each.name_or_index === name);

test('roots are listed by kind, and garbage is left out', async () => {
  const {nodes, roots} = await load(play('roots').file('roots.heapsnapshot'));
  const kinds = ['root frames', 'root callbacks', 'open objects', 'handles', 'pins',
    'awaiting finalization'];
  const lengths = kinds.map(kind => roots(kind).map(root => root.toNode.retainedSize / LINK));
  assert.deepEqual(lengths, [[1], [2], [3], [4], [5], [6]]);
  assert.match(roots('root frames')[0].name_or_index, /^thread \d+$/);
  assert.equal(nodes.filter(node => node.name === 'chain').length, 21);
});

test('a conservative stack is a root', async () => {
  const {roots} = await load(play('roots', 'stacks=conservative').file('roots.heapsnapshot'));
  const local = roots('root frames')[0].toNode;
  assert.ok(roots('conservative stacks').some(root => root.toNode.id === local.id));
});

const shapes = await load(play('shapes').file('shapes.heapsnapshot'));

test('a list retains all its links, by type and field', () => {
  const head = shapes.global(0);
  assert.deepEqual([head.name, head.self_size, head.retainedSize], ['chain', LINK, 1000 * LINK]);
  assert.equal(edge(head, 'next').toNode.retainedSize, 999 * LINK);
});

test('a weak reference retains nothing, and a soft one does', () => {
  const [weak, soft] = [shapes.global(1), shapes.global(2)];
  assert.equal(edge(weak, 'referent').type, 'weak');
  assert.equal(edge(weak, 'referent').toNode.id, shapes.global(0).id);
  assert.equal(weak.retainedSize, weak.self_size);
  assert.equal(soft.retainedSize, soft.self_size + 10 * LINK);
});

test("an ephemeron's value is retained by its key", () => {
  assert.equal(shapes.global(3).retainedSize, 21 * LINK);
  assert.deepEqual(shapes.global(4).references.map(each => each.type), ['weak', 'weak']);
});

test('names with quotes, newlines and any bytes stay text', () => {
  const odd = shapes.global(5);
  assert.equal(odd.name, ODD_NAME);
  assert.equal(edge(odd, ODD_NAME).toNode.retainedSize, 30 * LINK);
});

test("an instance retains its type's owner", () => {
  assert.equal(edge(shapes.global(5), 'type owner').toNode.retainedSize, 7 * LINK);
});

test("a large array of structs has its elements' field names", () => {
  assert.equal(shapes.global(6).self_size, 16008);
  assert.equal(edge(shapes.global(6), 'value').toNode.retainedSize, 40 * LINK);
});

test("a trace function's slots are strong or weak as it says", () => {
  const traced = shapes.global(7);
  assert.deepEqual(traced.references.map(each => each.type), ['property', 'weak']);
  assert.equal(traced.retainedSize, traced.self_size + 50 * LINK);
});

for (const options of ['', 'stress=1000000']) {
  test(`ids survive moves and are never used again, with "${options}"`, async () => {
    const {file} = play('ids', options);
    const seen = new Set();
    let first;
    for (const [name, stride, count] of [['first', 1, 6000], ['refilled', 2, 6000],
      ['evacuated', 4, 1500], ['compacted', 8, 6000]]) {
      const members = (await load(file(`${name}.heapsnapshot`))).global(0).references;
      first ??= members.map(member => member.toNode.id);
      assert.equal(members.length, count);
      for (const {name_or_index: index, toNode: {id}} of members) {
        if (index % stride === 0) assert.equal(id, first[index], `${name} ${index}`);
        else assert.ok(!seen.has(id), `${name} ${index}`);
        seen.add(id);
      }
    }
  });
}

test('a snapshot can be taken in every phase of a collection', async () => {
  const {file} = play('phases', 'verify=on');
  for (const phase of [1, 2, 3, 4]) {
    const {nodes} = await load(file(`${phase}.heapsnapshot`));
    assert.equal(nodes.filter(node => node.name === 'chain').length, 1000 + 100 * phase);
  }
});

test('a full heap writes a snapshot that shows what filled it', async () => {
  const {file, stdout} = play('run_out', 'heap_max=4M oom_snapshot=oom.heapsnapshot');
  assert.match(stdout, /^out of memory.*a snapshot is in "oom.heapsnapshot"/);
  const {roots} = await load(file('oom.heapsnapshot'));
  assert.ok(roots('root frames')[0].toNode.retainedSize > 2 << 20);
});

test('a full heap and a full disk are both reported', () => {
  const {stdout} = play('run_out', 'heap_max=4M oom_snapshot=/dev/full');
  assert.match(stdout, /^out of memory.*the snapshot failed.*No space left/);
});
