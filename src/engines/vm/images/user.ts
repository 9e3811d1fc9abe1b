// The account `user` of a guest with no project. It is a second name for root, so commands can still install packages.
import { child } from '../../../model/paths.ts'
import { Focus } from '../../../model/scan-result.ts'
import type { Store } from '../../../store/index.ts'
import { Draft } from '../../../tree/draft.ts'
import { EMPTY_HOME, OUTSIDE } from '../../../tree/layout.ts'
import { type FileEntry, Tree } from '../../../tree/tree.ts'
import { inspectImage } from './inspect.ts'

const [PASSWD, GROUP, SUDOERS] = ['etc/passwd', 'etc/group', 'etc/sudoers.d']

/**
 * Returns the files that give an image the account. They lie between the image and the workspace's own files, so they
 * are no change of the workspace's, and `useradd` can still edit them. An image that has a `user` keeps its own.
 */
export async function accountFiles(store: Store, imageFile: string): Promise<Tree> {
  const focus = [PASSWD, GROUP, SUDOERS].reduce((all, path) => all.add(path, false), new Focus())
  const image = await inspectImage(store, { file: imageFile, mounts: [], patches: Tree.empty }, Tree.empty, focus)
  const [passwd, group] = [PASSWD, GROUP].map((path) => image.at(child(OUTSIDE, path)))
  if (passwd?.type !== 'file' || group?.type !== 'file') return Tree.empty
  const [users, groups] = [store.read(passwd).toString('latin1'), store.read(group).toString('latin1')]
  if (/^user:/m.test(users + groups)) return Tree.empty
  const file = (like: FileEntry, text: string): FileEntry => ({ ...like, ...store.write(Buffer.from(text, 'latin1')) })
  // The first line with an id gives it its name. sudo goes by that name, so its rule for `root` no longer applies.
  return new Draft(image)
    .set(child(OUTSIDE, PASSWD), file(passwd, `user:*:0:0::${EMPTY_HOME}:/bin/bash\n${users}`))
    .set(child(OUTSIDE, GROUP), file(group, `user:*:0:\n${groups}`))
    .set(child(OUTSIDE, `${SUDOERS}/user`), file({ ...passwd, mode: 0o440 }, 'user ALL=(ALL:ALL) NOPASSWD: ALL\n'))
    .finish()
}
