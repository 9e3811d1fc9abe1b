// A check passes easily once its tests are weakened, so a reviewer is told which of them the workspace changed.
import { below, isWithin, nameOf, parentOf } from '../../model/paths.ts'
import { parseSettings } from '../../policy/autorun/settings.ts'
import { listChanges } from '../../tree/changes.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { PROJECT } from '../../tree/layout.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Inputs } from './inputs.ts'

/**
 * Matches tests, their data and their runners' settings, as in `tests/a.py`, `a_test.go`, `ParserTest.java` or
 * `jest.config.js`.
 */
const TEST_NAMES = [
  /(^|[/._-])(tests?|specs?|e2e|fixtures?|testdata|snapshots?|snap|golden|mocks?|checks?)([/._-]|$)/i,
  /[a-z\d](Tests?|Spec|IT)\.\w+$/,
  /(^|\/)(conftest\.py|pytest\.ini|tox\.ini|noxfile\.py|phpunit\.xml.*|\.rspec|\.mocharc.*)$/,
  /(^|\/)(jest|vitest|playwright|cypress|karma)\.(conf|config|setup|workspace)\.|\.(bats|feature)$/,
  /(^|\/)((GNU)?makefile|justfile|Taskfile\.ya?ml|Rakefile|(verify|validate|lint|ci)(\.\w+)?)$/i,
]

/**
 * Returns the test files that the check used and that differ from `start`, the project before the workspace's work. A
 * deleted test counts if the check looked where it was.
 */
export function changedTests(workspace: Workspace, command: string[], inputs: Inputs, start: Tree): Key[] {
  const { store, layout, state } = workspace
  const used = new Set(inputs.paths.map(([key]) => key))
  const listed = new Set(inputs.listed.map(([key]) => key))
  const isIgnored = ignoredIn(store, layout, state.head)
  const wasMissed = (key: Key): boolean =>
    !state.head.at(key) && (listed.has(parentOf(key)) || wasMissed(parentOf(key)))
  const wasSought = (key: Key): boolean => used.has(key) || wasMissed(key)
  const testScripts = (entry: Entry | undefined): string => {
    const manifest = entry?.type === 'file' ? parseSettings('package.json', store.read(entry).toString()) : undefined
    const { scripts } = (manifest ?? {}) as { scripts?: object }
    return JSON.stringify(Object.entries(scripts ?? {}).filter(([name]) => /test|check|spec|e2e/.test(name)))
  }
  const isRunScript = (key: Key): boolean => /\.(ba|z)?sh$/.test(key) && command.join(' ').includes(nameOf(key))
  const isTest = (key: Key): boolean =>
    nameOf(key) === 'package.json'
      ? testScripts(start.at(key)) !== testScripts(state.head.at(key))
      : isRunScript(key) || TEST_NAMES.some((pattern) => pattern.test(below(key, PROJECT)))
  return listChanges(start, state.head)
    .filter(({ before, after }) => (after ?? before)?.type !== 'dir')
    .flatMap(({ key, from }) => (from ? [from, key] : key))
    .filter((key) => isWithin(key, PROJECT) && wasSought(key) && !isIgnored(below(key, PROJECT)) && isTest(key))
}
