// Chooses the language to highlight a file in.

/** Files that are known by their whole name, or by its start, as `Dockerfile.dev` is. */
const BY_NAME: [RegExp, string][] = [
  [/^(docker|container)file(\.|$)/, 'dockerfile'],
  [/^(gnu)?makefile(\.|$)/, 'makefile'],
  [/^cmakelists\.txt$/, 'cmake'],
  [/^(gem|rake|vagrant)file$/, 'ruby'],
  [/^(cargo|poetry|uv)\.lock$|^\.(editorconfig|gitconfig|gitmodules|npmrc)$/, 'ini'],
  [/^\.(bashrc|bash_profile|zshrc|profile|envrc|env)(\.|$)/, 'bash'],
]
/** Extensions and interpreters that highlight.js does not know by these names. An empty name means plain text. */
const ALIASES = new Map(
  Object.entries({
    ...Object.fromEntries(['txt', 'log', 'csv', 'tsv', 'lock'].map((extension) => [extension, ''])),
    cfg: 'ini',
    dash: 'bash',
    htm: 'xml',
    ipynb: 'json',
    jsonl: 'json',
    m: 'objectivec',
    mdx: 'markdown',
    node: 'javascript',
    pyi: 'python',
    svelte: 'xml',
    vue: 'xml',
  }),
)

/** Returns a name that highlight.js may know, from the file's name or its `#!` line. */
export function languageOf(path: string, firstLine: string): string | undefined {
  const name = path.slice(path.lastIndexOf('/') + 1).toLowerCase()
  const interpreter = /^#! ?\S*\/(?:env +(?:-\S+ +)*)?([a-z]+)/.exec(firstLine.slice(0, 200))?.[1]
  const found = BY_NAME.find(([pattern]) => pattern.test(name))?.[1] ?? /.\.(\w+)$/.exec(name)?.[1] ?? interpreter
  return found && ((ALIASES.get(found) ?? found) || undefined)
}
