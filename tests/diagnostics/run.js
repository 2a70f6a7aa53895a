// Runs a program of this folder in an empty folder of its own.
import assert from 'node:assert/strict';
import {spawnSync} from 'node:child_process';
import {existsSync, mkdirSync, rmSync} from 'node:fs';
import {join, resolve} from 'node:path';

// Words that go before each program, such as Wine's command.
const launcher = process.argv.slice(3);
export const IS_WINDOWS = existsSync('scenes.exe');
export const IS_PLAIN_POSIX = Boolean(process.env.IS_PLAIN_POSIX);
export const SCENES = resolve(IS_WINDOWS ? 'scenes.exe' : 'scenes');
// ODD_NAME of scenes.c, whose last byte is not UTF-8.
export const ODD_NAME = 'a "b"\\\né🌊?';

export function run(program, args, {cwd, options = ''} = {}) {
  // With time to spare, a collection always moves what it can.
  const env = {...process.env, EBB_OPTIONS: `pause=100s ${options}`};
  const result = spawnSync(program, args, {cwd, env, encoding: 'utf8'});
  assert.ifError(result.error);
  return result;
}

export function play(scene, options = '', program = SCENES) {
  const cwd = resolve('played', `${scene} ${options}`.replace(/\W/g, '_').slice(-100));
  rmSync(cwd, {recursive: true, force: true});
  mkdirSync(cwd, {recursive: true});
  const [command, ...args] = [...launcher, program, scene];
  const {status, stdout, stderr} = run(command, args, {cwd, options});
  assert.equal(status, 0, stderr);
  return {stdout, stderr, file: name => join(cwd, name)};
}
