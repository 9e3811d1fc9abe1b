// Measures a workspace's working files, whatever modes and depth its commands gave them.
import { execFile } from 'node:child_process'
import { duCommand } from '../../engines/index.ts'
import { measureTree } from '../../linux/directories.ts'
import { type BytePath, native } from '../../model/paths.ts'

/** Overlayfs keeps this directory of its own at mode 0. No command can write there. */
const OVERLAY_WORK = /^\/files\/work-\d+\/work$/

/** `isComplete` is false if a part could not be read, and is missing from `bytes`. */
export async function workingSize(directory: BytePath): Promise<{ bytes: number; isComplete: boolean }> {
  const { bytes, unread } = await measureTree(directory)
  if (unread.every((path) => OVERLAY_WORK.test(path.slice(directory.length)))) return { bytes, isComplete: true }
  const all = await du(directory)
  return { bytes: all ?? bytes, isComplete: all !== undefined }
}

/** Runs `du`, which reaches any depth. */
function du(directory: BytePath): Promise<number | undefined> {
  const [program, ...words] = duCommand(native(directory).toString())
  return new Promise((resolve) => {
    execFile(program, words, { env: { PATH: process.env.PATH, LC_ALL: 'C' } }, (_error, stdout, stderr) => {
      // A running command may delete a file during the walk. Then `du` fails, but its sum is right.
      const isRight = stderr.split('\n').every((line) => line === '' || line.endsWith('No such file or directory'))
      const kibibytes = /^\d+/.exec(stdout)?.[0]
      resolve(isRight && kibibytes ? Number(kibibytes) * 1024 : undefined)
    })
  })
}
