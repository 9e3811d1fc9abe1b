// What a workspace should do, worked out on plain directories and flat maps, with Git's own merge for text.
import { execFileSync, spawnSync } from 'node:child_process'
import * as fs from 'node:fs'
import { dirname, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'

/** Prints every entry below a directory. It runs both on the host and in the workspace. */
export const DUMP = `find . -mindepth 1 -type d -printf '%P\\tdir\\0' -o -type l -printf '%P\\tlink %l\\0' -o -printf '%P\\t%m ' -exec cat {} \\; -printf '\\0'`

export function parseDump(text) {
  return Object.fromEntries(
    text
      .split('\0')
      .filter(Boolean)
      .map((line) => line.split('\t')),
  )
}

export function readFiles(directory) {
  return parseDump(execFileSync('sh', ['-c', DUMP], { cwd: directory, encoding: 'utf8' }))
}

/** What a script does to these files when it runs in a plain directory. */
export function afterScript(scratch, files, script) {
  fs.rmSync(scratch, { recursive: true, force: true })
  fs.mkdirSync(scratch)
  for (const [path, value] of Object.entries(files).sort()) {
    if (value === 'dir') fs.mkdirSync(join(scratch, path), { recursive: true })
    else if (value.startsWith('link ')) fs.symlinkSync(value.slice(5), join(scratch, path))
    else {
      fs.mkdirSync(dirname(join(scratch, path)), { recursive: true })
      fs.writeFileSync(join(scratch, path), value.slice(4), { mode: Number.parseInt(value, 8) })
    }
  }
  spawnSync('sh', ['-c', script], { cwd: scratch })
  return readFiles(scratch)
}

const isFile = (value) => /^\d/.test(value ?? '')
const pick = (base, ours, theirs) =>
  theirs === base || theirs === ours ? { value: ours } : ours === base ? { value: theirs } : undefined

function mergeFile(scratch, base, ours, theirs) {
  if (!isFile(ours) || !isFile(theirs)) return undefined
  const sides = [isFile(base) ? base : undefined, ours, theirs]
  const mode = pick(...sides.map((side) => side?.slice(0, 4)))
  const names = sides.map((side, at) => {
    fs.writeFileSync(`${scratch}.${at}`, side?.slice(4) ?? '')
    return `${scratch}.${at}`
  })
  const { status, stdout } = spawnSync('git', ['merge-file', '-p', names[1], names[0], names[2]], { encoding: 'utf8' })
  return mode && status === 0 ? { value: mode.value + stdout } : undefined
}

export function withParents(files) {
  const whole = Object.fromEntries(Object.entries(files).filter(([, value]) => value !== undefined))
  for (const path of Object.keys(whole)) for (let at = dirname(path); at !== '.'; at = dirname(at)) whole[at] = 'dir'
  return whole
}

/** The model merges path by path. Merges that must follow a rename are compared with Git in test/histories.test.ts. */
export class FollowsRename extends Error {}

/** Whether `side` renamed a file that `other` changed, or a directory that `other` added to. */
function meetsRename(base, side, other) {
  const only = (files, without) => Object.keys(files).filter((path) => files[path] !== 'dir' && !without[path])
  const linesOf = (value) => value.slice(4).split('\n').filter(Boolean)
  const isAlike = (from, to) => linesOf(base[from]).some((line) => linesOf(side[to]).includes(line))
  const isVacated = (at) => !Object.keys(side).some((path) => side[path] !== 'dir' && path.startsWith(`${at}/`))
  const gainsFile = (at) => at !== '.' && isVacated(at) && only(other, base).some((path) => path.startsWith(`${at}/`))
  const meets = (from, to) =>
    other[from] !== base[from] || other[to] || gainsFile(dirname(from)) || gainsFile(dirname(dirname(from)))
  return only(base, side).some((from) => only(side, base).some((to) => isAlike(from, to) && meets(from, to)))
}

export function merge(scratch, base, ours, theirs, winner = 'ours') {
  if (!isDeepStrictEqual(ours, theirs) && (meetsRename(base, ours, theirs) || meetsRename(base, theirs, ours)))
    throw new FollowsRename()
  const files = {}
  const conflicts = []
  for (const path of Object.keys({ ...base, ...ours, ...theirs })) {
    const sides = [base[path], ours[path], theirs[path]]
    const merged = pick(...sides) ?? mergeFile(scratch, ...sides)
    if (!merged) conflicts.push(path)
    files[path] = merged ? merged.value : { ours, theirs }[winner][path]
  }
  return { files: withParents(files), conflicts: conflicts.sort() }
}
