// Unpacks what earlier builds stored, from scripts/make-fixture.js.
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { CHECKOUT, Playground } from './playground.ts'

const FIXTURES = join(CHECKOUT, 'test/fixtures')
const named = (pattern) => readdirSync(FIXTURES).filter((name) => pattern.test(name))

export const BASICS = named(/^format-\d+\.tar\.gz$/)
export const HISTORIES = named(/^format-\d+-histories\.tar\.gz$/)

/** A playground with the fixture's home and store, standing in one of its projects. */
export function unpacked(name, project) {
  const box = new Playground(`tar -xpzf '${FIXTURES}/${name}' --no-same-owner -C ../..`)
  box.project = join(box.home, project)
  return box
}

/** Goes to a project of the fixture, and tells pawl that it has moved there. */
export function enter(box, project) {
  box.project = join(box.home, project)
  box.ok('relink', box.json('ls', '--all').find((each) => each.project.endsWith(`/${project}`)).project)
  return box
}

/** Prints the lines of `f` that were edited, as in `5:side 15:main`. */
const EDITS = "grep -n '[a-z]' f | xargs"

/** One project of scripts/fixtures/histories.sh, with shorthands to go on with it. */
export function storedHistory(fixture, project) {
  const box = enter(unpacked(fixture, project), project)
  return {
    box,
    pawl: (verb, workspace, ...args) => box.ok(verb, '-w', workspace, ...args),
    edits: (workspace) => box.inside(EDITS, '-w', workspace).trim(),
    edit: (workspace, line, text) => box.inside(`sed -i '${line}s/.*/${text}/' f`, '-w', workspace),
    hostEdits: () => box.host(EDITS).trim(),
  }
}
