// The source of a project that is a directory on this machine.
import { homedir } from 'node:os'
import { isAbsolute, join } from 'node:path'
import { realDirectory } from '../../engines/index.ts'
import { gitIn } from '../../git/index.ts'
import { type BytePath, child, toBytes, toText } from '../../model/paths.ts'
import { withPlacesOf } from '../../policy/places.ts'
import { POLICY_FILE } from '../../policy/policy.ts'
import type { Store } from '../../store/index.ts'
import { Tree } from '../../tree/tree.ts'
import { readPolicy } from '../rules/policy-file.ts'
import { resolveRules } from '../rules/resolve.ts'
import type { ProjectSource } from '../source.ts'
import { replaceHostFiles } from '../writing/journal.ts'
import { replaceFile } from '../writing/own-files.ts'
import { LocalSnapshot } from './snapshot.ts'

export function localSource(store: Store, root: BytePath): ProjectSource {
  const policyFile = child(root, POLICY_FILE)
  return {
    key: root,
    places: { project: root, home: realDirectory(toBytes(homedir())) ?? toBytes(homedir()) },
    directory: root,
    sharedKey: root,
    hostAccess: { pawlHome: store.home, resolveRules, withPlacesOf, readUserPolicy },
    writer: {
      replaceFiles: (replacement) => replaceHostFiles(store, replacement),
      savePolicy: (text) => replaceFile(policyFile, text),
    },
    repository: {
      environment: (callers) => callers,
      locate: (layout) => layout,
      git: (env) => gitIn(toText(root), env, {}),
    },
    initialTree: () => Tree.empty,
    readPolicy: () => readPolicy(policyFile, POLICY_FILE),
    openSnapshot: (row, rulebook, resolver) => new LocalSnapshot(store, row, rulebook, resolver),
  }
}

function readUserPolicy(): { file: string; text: string } {
  const configured = process.env.XDG_CONFIG_HOME
  const file = join(configured && isAbsolute(configured) ? configured : join(homedir(), '.config'), 'pawl', POLICY_FILE)
  return { file, text: readPolicy(toBytes(file), file) }
}
