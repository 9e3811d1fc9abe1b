// Recognises the data directory of a running server, such as a database. Its files are only valid together, although
// the server has just some of them open at any moment.
import { lstatSync, readFileSync } from 'node:fs'
import { filesHeldForWriting, readLink, statusOf } from '../../linux/processes/processes.ts'
import type { Writer, Writers } from '../../linux/processes/writers.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, isWithin, native } from '../../model/paths.ts'

const UNSEEN = [...VANISHED, 'EACCES', 'ENAMETOOLONG']

/** Files that a server keeps open for writing at the top of its data directory for as long as it runs. */
const HELD_WHILE_RUNNING = [
  'ibdata1', // MySQL and MariaDB
  'WiredTiger.lock', // MongoDB
  'LOCK', // LevelDB, RocksDB and Pebble
  'lock.mdb', // LMDB
  'node.lock', // Elasticsearch and OpenSearch
  'write.lock', // Lucene
  'queries.active', // Prometheus
]

export interface Candidate {
  path: BytePath
  /** Whether the directory may hold a file of this name. Saves a system call where it is known not to. */
  mayHold(name: BytePath): boolean
  isIgnored(): boolean
}

/** Returns the running server that keeps its data in this directory, if there is one. */
export function serverOf(writers: Writers, { path, mayHold, isIgnored }: Candidate): Writer | undefined {
  for (const name of HELD_WHILE_RUNNING.filter(mayHold)) {
    const writer = isFile(child(path, name)) && writers.of(child(path, name))
    if (writer) return writer
  }
  const postmaster = mayHold('postmaster.pid') && postmasterOf(writers, path)
  if (postmaster) return postmaster
  // Most other servers work in their data directory. Only ignored directories count, so source is never held back.
  const pid = writers.workingIn(path).find((each) => writesBelowItself(each) && isIgnored())
  return pid ? { pid } : undefined
}

/** Finds PostgreSQL by its `postmaster.pid`, which it deletes when it stops. An idle server may have no file open. */
function postmasterOf(writers: Writers, directory: BytePath): Writer | undefined {
  const file = child(directory, 'postmaster.pid')
  if (!isFile(file)) return undefined
  // In a container the server has another pid than the one in the file.
  const working = writers.workingIn(directory).find((pid) => readLink(`/proc/${pid}/exe`)?.includes('/postgres'))
  if (working) return { pid: working }
  const pid = Number.parseInt(tolerate(UNSEEN, () => readFileSync(native(file), 'latin1')) ?? '', 10)
  const isHidden = pid > 1 && statusOf(`/proc/${pid}`)?.dead === false && !readLink(`/proc/${pid}/cwd`)
  return isHidden || writers.workingIn(directory).includes(pid) ? { pid } : undefined
}

function writesBelowItself(pid: number): boolean {
  const directory = readLink(`/proc/${pid}/cwd`)
  return directory !== undefined && filesHeldForWriting(`/proc/${pid}`).some(({ path }) => isWithin(path, directory))
}

function isFile(path: BytePath): boolean {
  return tolerate(UNSEEN, () => lstatSync(native(path), { throwIfNoEntry: false }))?.isFile() ?? false
}
