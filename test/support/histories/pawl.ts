// The in-process pawl for random histories. A step is given its files directly, so that it needs no working copy.

import { execSync } from 'node:child_process'
import { Draft } from '../../../src/tree/draft.ts'
import { newFile } from '../../../src/tree/git/directory.ts'
import { Transaction } from '../../../src/workspace/transaction.ts'
import { changedPaths, USER, InProcess as Verbs } from '../in-process.ts'

export class InProcess extends Verbs {
  /** In a repository, a new workspace differs from the host by its index, so it starts with a node of its own. */
  constructor(root, files, isRepository = false) {
    super(root, files)
    if (isRepository) execSync('git init -q --template=; mkdir .git/hooks; git add .', { cwd: this.project })
  }

  /** A step that leaves these files, and perhaps a hook, which every apply holds back. Gives its number. */
  async write(workspace, files, addsHook = false) {
    const draft = new Draft(workspace.state.head)
    if (addsHook) draft.set('project/.git/hooks/pre-commit', newFile(this.store, 'hook'))
    for (const path of changedPaths(await this.read(workspace, 'head'), files))
      draft.set(`project/${path}`, path in files ? newFile(this.store, files[path]) : undefined)
    const transaction = new Transaction(workspace)
    const step = transaction.start('run', USER)
    transaction.change(step, { head: draft.finish() })
    transaction.end(step)
    transaction.commit()
    return step
  }
}
