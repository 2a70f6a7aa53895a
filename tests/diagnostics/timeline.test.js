// The timeline, as the engine of Chrome's Performance panel reads it.
import assert from 'node:assert/strict';
import {readFileSync} from 'node:fs';
import {test} from 'node:test';
import {TraceModel} from '@paulirish/trace_engine';
import {IS_PLAIN_POSIX, ODD_NAME, play} from './run.js';

const [PAUSE, FULL] = [0, 3];

async function load(text) {
  const events = JSON.parse(text);
  const model = TraceModel.Model.createWithAllHandlers();
  await model.parse(events);
  const [{threads}] = model.parsedTrace().data.Renderer.processes.values();
  const tracks = [...threads.values()];
  const spans = name => tracks.flatMap(track => track.entries).filter(each => each.name === name);
  return {events, tracks, spans};
}

function record(scene) {
  const {file, stdout} = play(scene, 'timeline=trace.json gc_threads=0 pause=10ms');
  return {text: readFileSync(file('trace.json'), 'utf8'), stdout};
}

const late = record('late');
const {events, tracks, spans} = await load(late.text);
const told = kind => late.stdout.trim().split('\n').map(line => line.split(' ').map(Number))
  .filter(fields => fields[0] === kind).map(fields => fields.slice(1));
const inNanoseconds = span => [span.tid, Math.round(span.ts * 1000), Math.round(span.dur * 1000)];

test('each pause has the thread, start and length that the callback was told', () => {
  assert.ok(told(PAUSE).length > 2);
  assert.deepEqual(spans('pause').map(inNanoseconds), told(PAUSE).map(each => each.slice(0, 3)));
});

test('a long pause names the thread that was late, whose own track shows the stop', () => {
  const [pause] = spans('pause');
  assert.equal(pause.args.overrun, 'waiting for a thread');
  const track = tracks.find(each => each.entries[0]?.tid === pause.args.late_thread);
  assert.equal(track.name, IS_PLAIN_POSIX ? '' : ODD_NAME);
  const [complaint, stopped] = ['late', 'stopped'].map(
    name => track.entries.find(each => each.name === name));
  assert.ok(pause.ts < complaint.ts && complaint.ts < stopped.ts);
  assert.ok(Math.abs(stopped.ts + stopped.dur - pause.ts - pause.dur) < 0.01);
});

test('a full collection holds its phases in order, on a track of their own', () => {
  const [full] = tracks.find(track => track.name === 'full collections').tree.roots;
  assert.deepEqual(inNanoseconds(full.entry).slice(1), told(FULL)[0].slice(1, 3));
  assert.equal(full.entry.args.live_bytes, 1000 * 32 + 72);
  assert.deepEqual(full.children.map(child => child.entry.name).slice(0, 3),
    ['marking', 'clearing references', 'sweeping']);
});

test('the heap size is sampled after each pause', () => {
  const sizes = events.filter(each => each.ph === 'C' && each.name === 'heap');
  assert.deepEqual(sizes.filter((_, i) => i % 2).map(each => each.args.bytes),
    told(PAUSE).map(each => each[3]));
});

test('exit ends the file, and a forked child leaves it alone', async () => {
  assert.equal((await load(record('fork').text)).spans('pause').length, 2);
});

test('a crash loses only the last bracket', async () => {
  assert.equal((await load(`${record('crash').text}]`)).spans('pause').length, 1);
});
