// What the product does for a customer: sign them up, and turn one of their issues into a branch.
import { connect } from 'pawl'
import { work } from './agent.js'

const LIMITS = { workspaces: 3, disk: 2 * 2 ** 30 }
const AUTHOR = 'Issue Bot <bot@example.com>'
const DAY_SECONDS = 86_400

/** Gives the customer a tenant if they have none, and returns a client that reaches only that tenant. */
export async function signIn(operator, url, { name, repository, gitToken, isPrivateServer }) {
  await operator.tenants.create(name, LIMITS).catch(unless('conflict'))
  const { host } = new URL(repository)
  if (isPrivateServer) await operator.tenants.allowGit(name, [host])
  const { token } = await operator.tokens.create({ tenant: name, role: 'admin', ttlSeconds: 3600 })
  const pawl = await connect({ url, token })
  // Only the daemon uses the secret, to fetch and push. The agent's commands never get it.
  await pawl.secrets.set('git', gitToken, { hosts: [host] })
  return pawl
}

/** Works on an issue, and pushes the result if the customer's tests pass. A later round adds to the same branch. */
export async function solve(pawl, { repository, test }, issue) {
  const name = `issue-${issue.number}`
  const branch = `bot/${name}`
  const earlier = await pawl.workspaces.get(name).catch(unless('not-found'))
  const workspace =
    earlier ??
    (await pawl.workspaces.create({
      name,
      git: { url: repository, secret: 'git' },
      policy: { checks: { test } },
      ttlSeconds: 7 * DAY_SECONDS,
    }))
  try {
    // A reviewer may have pushed to the branch since the last round.
    if (earlier) await workspace.sync({ branch }).catch(unless('not-found'))
    await work(workspace, issue.text)
    await workspace.checks.run('test', { timeoutSeconds: 600 })
    // With `require`, pawl refuses unless the check passed on exactly these files.
    const message = `${issue.text}\n\nCloses #${issue.number}`
    const { commit } = await workspace.commit({ push: true, branch, message, author: AUTHOR, require: ['test'] })
    return commit ? `pushed ${commit.slice(0, 7)} to ${branch}` : 'nothing to change'
  } finally {
    // A stopped workspace keeps its files for the next round, and costs only disk space.
    await workspace.stop()
  }
}

/** Returns a handler that turns an error with this code into undefined. */
function unless(code) {
  return (error) => {
    if (error.code !== code) throw error
  }
}
