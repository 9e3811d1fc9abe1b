import { type Command, Option } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { EVIDENCE_TRAILER } from '../../protocol/record.ts'
import { type Common, openEvidence, pawl, waitFor, workspaceVerb } from '../context.ts'
import { printJson, write } from '../output.ts'

const EVIDENCE = /^[\da-f]{32}$/

export function report(program: Command): void {
  workspaceVerb(program, 'report [commit]', "print the evidence on a workspace's work, or on a commit that pawl made")
    .addOption(
      new Option('--html', 'one HTML file, with the patch and the recordings (default: Markdown)').conflicts('json'),
    )
    .option('--prompts', "with agents' prompts, and the recordings of their sessions")
    .action(
      async (commit: string | undefined, options: Common & { html?: boolean; prompts?: boolean }, verb: Command) => {
        if (commit !== undefined && options.workspace)
          verb.error('a commit says which workspace it came from, so it takes no -w')
        const { prompts } = options
        const format = { format: options.html ? 'html' : 'markdown', prompts } as const
        if (commit !== undefined) {
          const { id, tree } = EVIDENCE.test(commit)
            ? { id: commit, tree: undefined }
            : await readCommit(commit, options.project || '.')
          const found = await waitFor(pawl().report(id, { prompts }))
          if (tree && found.commit?.tree !== tree)
            throw new PawlError(
              'refused',
              `${commit} has other files than the commit that its trailers were written for`,
              {
                hint: prose`it was amended, rebased or picked; ${cli`report ${id}`} has the evidence on the original`,
              },
            )
          return options.json ? printJson(found) : write(1, await waitFor(pawl().report(id, format)))
        }
        const evidence = await openEvidence(options)
        return options.json
          ? printJson(await waitFor(evidence.report({ prompts })))
          : write(1, await waitFor(evidence.report(format)))
      },
    )
}

/** Returns the evidence id in a commit's trailer, and the hash of the commit's tree. */
async function readCommit(commit: string, cwd: string): Promise<{ id: string; tree: string | undefined }> {
  const { spawnSync } = await import('node:child_process')
  const format = `--format=%T%n%(trailers:key=${EVIDENCE_TRAILER},valueonly)`
  const args = ['log', '-1', '--no-show-signature', format, '--end-of-options', commit, '--']
  const { status, stdout } = spawnSync('git', args, { cwd, encoding: 'utf8' })
  const id = status === 0 ? stdout.split('\n').findLast((line) => EVIDENCE.test(line)) : undefined
  if (id) return { id, tree: stdout.split('\n')[0] }
  const why = status === 0 ? `has no ${EVIDENCE_TRAILER} trailer` : 'is no commit of this repository'
  throw new PawlError('not-found', `${commit} ${why}`, {
    hint: prose`name one that ${cli`commit`} made, or a workspace with -w`,
  })
}
