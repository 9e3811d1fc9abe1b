// Puts files into the workspace's /run, which commands can write, and which no checkpoint holds.
import { mkdirSync, writeFileSync } from 'node:fs'
import { Beneath } from '../linux/beneath.ts'
import { tolerate } from '../model/errors.ts'
import type { BytePath } from '../model/paths.ts'

/** Creates a file and its directories, unless it exists. No symlink is followed, because a command may have made one. */
export function seed(root: BytePath, path: string, bytes: Buffer): void {
  Beneath.with(`${root}/run`, (run) => {
    for (const { index } of path.matchAll(/\//g))
      tolerate(['EEXIST'], () => mkdirSync(run.at(path.slice(0, index)), 0o700))
    tolerate(['EEXIST'], () => writeFileSync(run.at(path), bytes, { flag: 'wx', mode: 0o600 }))
  })
}
