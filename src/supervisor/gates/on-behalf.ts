// Carries out an approved call for its process, in the view without gates. The process gets no path to that view.
import { constants, fchmodSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync } from 'node:fs'
import { Beneath, descriptorPath } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { renameWithFlags } from '../../linux/files.ts'
import { close } from '../../linux/libc.ts'
import { type Intent, NO_DESCRIPTOR, type Opening } from '../../linux/seccomp/traced-calls.ts'
import { statAt } from '../../linux/stat.ts'
import { type BytePath, below, native } from '../../model/paths.ts'

const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_NONBLOCK, O_DIRECTORY, O_SYNC, S_IFMT, S_IFREG } =
  constants
const PASSED_ON = O_WRONLY | O_RDWR | O_TRUNC | O_APPEND | O_DIRECTORY | O_SYNC

/** Whether the supervisor can carry out this call on the process's behalf. */
export function canStandIn(intent: Intent): boolean {
  if (intent.action === 'open') return !(intent.flags & NO_DESCRIPTOR)
  if (intent.action === 'create') return intent.mode !== undefined || intent.target !== undefined
  return intent.action === 'delete' || intent.action === 'rename'
}

/**
 * Opens a file on a process's behalf. Only a regular file is allowed, because a directory's descriptor would lead to
 * everything that the gates cover.
 */
export function openFor(root: number, path: BytePath, { flags, mode }: Opening, isNew: boolean, umask: number): number {
  const fd = Beneath.with(descriptorPath(root), (view) =>
    view.openFile(below(path, '/'), (flags & PASSED_ON) | O_NONBLOCK | (isNew ? O_CREAT | O_EXCL : 0)),
  )
  if (((statAt(fd)?.mode ?? 0) & S_IFMT) !== S_IFREG) {
    close(fd)
    throw Object.assign(new Error('no plain file'), { code: 'EACCES' })
  }
  if (isNew) fchmodSync(fd, mode & 0o777 & ~umask)
  return fd
}

export function removeFor(root: number, path: BytePath): void {
  Beneath.with(descriptorPath(root), (view) => unlinkSync(native(view.at(below(path, '/')))))
}

export function changeFor(root: number, intent: Intent, path: BytePath, to: BytePath | undefined, umask: number): void {
  Beneath.with(descriptorPath(root), (view) => {
    const at = view.at(below(path, '/'))
    if (intent.action === 'rename' && to) {
      Beneath.with(descriptorPath(root), (other) => renameWithFlags(at, other.at(below(to, '/')), intent.flags))
    } else if (intent.action === 'delete') {
      if (intent.directory) rmdirSync(native(at))
      else unlinkSync(native(at))
    } else if (intent.action === 'create' && intent.target !== undefined) {
      symlinkSync(native(intent.target), native(at))
    } else if (intent.action === 'create') {
      mkdirSync(native(at))
      setMetadataAt(at, { mode: (intent.mode ?? 0) & 0o777 & ~umask })
    }
  })
}
