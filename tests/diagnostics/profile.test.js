// Profiles, as pprof-format decodes them. addr2line checks the name at each address.
import assert from 'node:assert/strict';
import {readFileSync} from 'node:fs';
import {resolve} from 'node:path';
import {test} from 'node:test';
import {gunzipSync} from 'node:zlib';
import {Profile} from 'pprof-format';
import {IS_PLAIN_POSIX, IS_WINDOWS, ODD_NAME, SCENES, play, run} from './run.js';

const MIB = 1 << 20;
const IMAGE_BASE = 0x140000000n;  // Of a program for Windows, whose profile has no names.

function load(path) {
  const profile = Profile.decode(gunzipSync(readFileSync(path)));
  const text = index => profile.stringTable.strings[index];
  const byId = (list, id) => list.find(each => each.id === id);
  // pprof numbers the functions that it finds on from these.
  profile.function.forEach(({id}, index) => assert.equal(id, index + 1));
  function frameAt(id) {
    const {line: [line], mappingId, address} = byId(profile.location, id);
    // That layer's profile has names, but does not say which file an address is in.
    if (IS_PLAIN_POSIX && address) return {name: line && text(byId(profile.function, line.functionId).name)};
    const found = address && functionAt(byId(profile.mapping, mappingId), address);
    if (IS_WINDOWS && address) return {name: found};
    const {name, filename} = byId(profile.function, line.functionId);
    if (address) assert.equal(text(name), found);
    return {name: text(name), file: text(filename), line: line.line};
  }
  function functionAt({memoryStart, fileOffset, filename}, address) {
    const [file, base] = IS_WINDOWS ? [SCENES, IMAGE_BASE] : [text(filename), BigInt(fileOffset)];
    const offset = (BigInt(address) - BigInt(memoryStart) + base).toString(16);
    return run('addr2line', ['-fie', file, offset]).stdout.trim().split('\n').at(-2);
  }
  return profile.sample.map(sample => ({
    frame: depth => frameAt(sample.locationId.at(depth)),
    type: text(sample.label.find(label => text(label.key) === 'type').str),
    ...Object.fromEntries(profile.sampleType.map(
      ({type}, i) => [text(type), Number(sample.value[i])])),
  }));
}

const sum = (samples, key) => samples.reduce((total, sample) => total + sample[key], 0);
const from = (samples, name, depth = 0) => samples.filter(each => each.frame(depth).name === name);
const assertNear = (actual, expected) =>
  assert.ok(Math.abs(actual / expected - 1) < 0.1, `${actual} is not near ${expected}`);

const samples = load(play('allocate').file('c.pprof'));
const [churn, hoard, splurge] = ['churn', 'hoard', 'splurge'].map(name => from(samples, name));

test('each site is charged with what it allocated while sampling was on', () => {
  assertNear(sum(churn, 'alloc_space'), 96 * MIB);
  assertNear(sum(churn, 'alloc_objects'), 96 * MIB / 32);
  assertNear(sum(hoard, 'alloc_space'), 16 * MIB);
  assert.equal(sum(splurge, 'alloc_space'), 32 * MIB);
});

test('only what is alive is in use, however it has moved', () => {
  assert.equal(sum(churn, 'inuse_space'), 0);
  assert.equal(sum(hoard, 'inuse_space'), sum(hoard, 'alloc_space'));
  assert.equal(sum(splurge, 'inuse_objects'), 1);
});

test('a sample has its callers and its type', () => {
  assert.deepEqual([churn[0].frame(1).name, churn[0].frame(2).name], ['allocate', 'main']);
  assert.equal(churn[0].type, 'chain');
});

test("the host's frames stay text, and a rate of 1 misses nothing", () => {
  const {file} = play('host_frames', 'profile=host.pprof profile_rate=1');
  const odd = load(file('host.pprof')).filter(sample => sample.type === ODD_NAME);
  assert.deepEqual(odd[0].frame(0), {name: ODD_NAME, file: 'inner.src', line: 12});
  assert.equal(odd[0].frame(1).name, 'outer');
  assert.deepEqual([sum(odd, 'alloc_objects'), sum(odd, 'inuse_objects')], [100, 8]);
});

test('exit writes the profile, and a forked child does not', () => {
  const {file} = play('fork', 'profile=exit.pprof profile_rate=1');
  assert.equal(sum(load(file('exit.pprof')), 'alloc_space'), 72);
});

test('ebb-scheme names its procedures', () => {
  const {file} = play(resolve('hoard.scm'), 'profile=s.pprof profile_rate=8K', process.argv[2]);
  const [hottest] = load(file('s.pprof')).sort((a, b) => b.alloc_space - a.alloc_space);
  assert.deepEqual([0, 1, 2].map(depth => hottest.frame(depth).name),
    ['make-vector', 'scratch', 'churn']);
  assertNear(hottest.alloc_space, 20000 * 808);
});
