// What readelf, gdb, ASan and Valgrind make of a program that uses ebb.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {SCENES, run} from './run.js';

function gdb(...commands) {
  const script = ['set debuginfod enabled off', ...commands].flatMap(each => ['-ex', each]);
  const {stdout, stderr} = run('gdb', ['-batch', '-nx', ...script, '--args', SCENES, 'leak']);
  return stdout + stderr;
}

test('there is a probe for each kind of event', () => {
  const probes = run('readelf', ['-n', SCENES]).stdout.matchAll(/Provider: ebb\s+Name: (\w+)/g);
  assert.deepEqual(new Set([...probes].map(match => match[1])),
    new Set(['pause', 'delay', 'phase', 'full', 'late']));
});

test('a probe fires with no option set, and gives the live bytes', () => {
  const said = gdb('break -probe-stap ebb:full', 'run',
    'printf "%s left %d\\n", (char *)$_probe_arg1, $_probe_arg3');
  assert.match(said, /^request left 168$/m);
});

test('gdb can ask why an object is alive, and the program then goes on', () => {
  const said = gdb('break stop_here', 'run', 'call (int)ebb_why_alive(suspect)', 'continue');
  assert.match(said, /registered slots.*\n.*field \[2\]\n.*chain \w+, field next\n {2}-> chain/);
  assert.match(said, /exited normally/);
});

const checkers = {
  ASan: [how => run('./stale_asan', [how]), /use-after-poison[^]*?#0 .* \S*stale\.c:(\d+)/],
  Valgrind: [how => run('valgrind', ['-q', '--error-exitcode=9', './stale', how]),
    /Invalid read.*\n.* at .*\(stale\.c:(\d+)\)/],
};

for (const [name, [check, report]] of Object.entries(checkers)) {
  test(`${name} finds nothing wrong with a sound program`, () => {
    const {status, stderr} = check('sound');
    assert.deepEqual([status, stderr], [0, '']);
  });
  for (const how of ['young', 'dead', 'large', 'evacuated', 'compacted']) {
    test(`${name} names the line that reads a stale pointer: ${how}`, () => {
      const {status, stdout, stderr} = check(how);
      assert.notEqual(status, 0);
      assert.equal(stderr.match(report)?.[1], stdout.trim(), stderr);
    });
  }
}
