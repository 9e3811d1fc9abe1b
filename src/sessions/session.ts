// Starts an agent's session with its keys, files and history, and wraps the session up when it ends.

import { randomBytes } from 'node:crypto'
import { homedir } from 'node:os'
import { posix } from 'node:path'
import {
  hostEnvironment,
  leastEnvironment,
  noteKeys,
  raiseGates,
  raiseGatesQuietly,
  readOwnCopy,
  seal,
} from '../access/index.ts'
import { type Job, type RunHooks, type StartedRun, startCommand } from '../exec/index.ts'
import { noticeOf } from '../model/errors.ts'
import { cli, cliIn, prose } from '../model/hints.ts'
import { type BytePath, toText } from '../model/paths.ts'
import { worded } from '../model/wording.ts'
import { hostRuleAt, parseHost } from '../policy/hosts.ts'
import type { Notice } from '../protocol/api.ts'
import { loggedUnlessGone } from '../store/index.ts'
import { isOutside, keyOf } from '../tree/layout.ts'
import {
  type Caller,
  type Client,
  type Locked,
  type SessionRecord,
  type Starter,
  updateSettings,
  type Workspace,
} from '../workspace/index.ts'
import { hookNotices, memoryNotices, prepareAgent } from './agent-setup.ts'
import type { AgentLaunch } from './agents.ts'
import { renewBookkeeping } from './bookkeeping.ts'
import type { SessionContext } from './context.ts'
import { watchSessionFiles } from './file-watch.ts'
import { writeHandoff } from './handoff-note.ts'
import { bringHistoryIn, returnHistory } from './history.ts'
import { realPathOf, rulesForPrivate, setSessionRules, shareHostFiles, sharingNotices } from './host-files.ts'
import { Keys } from './keys.ts'
import { prepareFiles, returnLogins } from './logins.ts'
import { PROFILES } from './profiles/all.ts'
import { type Places, readSettings } from './profiles/profile.ts'
import { addressesIn, providerOf } from './provider.ts'
import { liveSessions, sessionsOf, updateSession } from './records.ts'
import { shareState } from './shared-state.ts'

/** How each running session was started, by session id. That holds secrets, so it is not in the stored record. */
const starters = new Map<string, Starter | undefined>()

export async function startSession(
  sessionContext: SessionContext,
  workspace: Workspace,
  given: Caller,
  job: Job,
  agentLaunch: AgentLaunch,
  client?: Client,
): Promise<StartedRun> {
  const id = `${agentLaunch.name}-${randomBytes(3).toString('hex')}`
  const caller = { ...given, session: id, unattended: given.unattended || job.unattended }
  const profile = agentLaunch.profile && PROFILES[agentLaunch.profile]
  // Any program can be called `claude`. So the host's keys, logins and history go only to what the host's owner starts.
  const isOwners = caller.role === 'admin' && !caller.isScoped && workspace.project.source.hostAccess !== undefined
  const env = (caller.inside ? job.env : (caller.host ?? job.env)) ?? hostEnvironment(workspace)
  const cwd = posix.resolve(toText(workspace.layout.project), job.cwd ?? '.')
  const home = workspace.seesHost ? env.HOME || homedir() : (leastEnvironment(workspace).HOME ?? '/')
  const mayReadHost = isOwners && workspace.seesHost
  const places = profile?.places({
    home,
    cwd,
    env,
    project: toText(workspace.layout.project),
    command: agentLaunch.command,
    seesHost: mayReadHost,
    tracesReads: workspace.policy.record === 'all',
    keys: () => keys,
  })
  const shareable = mayReadHost ? places : undefined
  // Claude Code's settings outrank its environment. A `.env` file only adds to it.
  const known = { ...shareable?.variables, ...env, ...(agentLaunch.profile === 'claude' && shareable?.variables) }
  const settings = isOwners ? (shareable?.settings ?? []) : undefined
  const logins = shareable?.providerLogins ? sessionContext.providerLogins.read(shareable.providerLogins) : undefined
  const provider = providerOf(profile, known, settings, agentLaunch.command, logins?.confirmed)
  const withAll = logins && providerOf(profile, known, settings, agentLaunch.command, logins.all)
  const unconfirmed = withAll?.hosts.filter((host) => !provider.hosts.includes(host)) ?? []
  // The project's settings open no host. Their URLs may get the key, since the agent would send it there outside pawl
  // too.
  const addresses = addressesIn({}, (shareable?.projectSettings ?? []).map(readSettings).join('\n'))
  let keys: Keys
  let variables: Record<string, string> = {}
  let copies: ReturnType<Places['copies']> = []
  // Drop any prefix that covers the project or the home, which can lie in what looks like a scratch directory.
  const apart = (paths: string[] = []): BytePath[] =>
    paths
      .map(realPathOf)
      .filter((path) => ![workspace.layout.project, realPathOf(home)].some((own) => `${own}/`.startsWith(path)))
  const record: Omit<SessionRecord, 'step'> = {
    agent: agentLaunch.name,
    profile: agentLaunch.profile,
    provider: provider.hosts,
    mcp: agentLaunch.mcp && Object.keys(agentLaunch.mcp),
    own: apart(places?.own),
    scratch: apart(places?.scratch),
    lent: [],
    conversations: [],
    told: 0,
    isOwners: isOwners && places ? true : undefined,
    applier: job.apply ? { actor: caller.actor, role: caller.role, isScoped: caller.isScoped } : undefined,
  }

  const runHooks: RunHooks = {
    marks: { agent: agentLaunch.name, startedBy: given.session },
    async arrange(workspace) {
      const notices = [
        ...(await wrapUp(sessionContext, workspace)),
        ...busyNotices(workspace, caller),
        ...unconfirmedNotices(workspace, agentLaunch, unconfirmed),
        ...memoryNotices(workspace, agentLaunch),
        ...hookNotices(workspace, {
          agentLaunch,
          cwd,
          mayReadHost,
          places,
          env: { ...workspace.config.env, ...known },
        }),
      ]
      keys = new Keys(known, isOwners ? provider.keys : [], [...provider.addresses, ...addresses], workspace.policy)
      const defined = Object.keys(shareable?.variables ?? {}).map((name) => [name, known[name] ?? ''])
      variables = keys.screen(Object.fromEntries(defined))
      keys.forProvider(known)
      if (shareable) {
        if (shareable.providerLogins) sessionContext.providerLogins.addWriter(shareable.providerLogins, workspace)
        Object.assign(record, shareHostFiles(workspace, shareable, home))
        copies = shareable.copies((path) => readOwnCopy(workspace, realPathOf(path)))
        notices.push(...sharingNotices(workspace, shareable, record))
      }
      setSessionRules(workspace, [...liveSessions(workspace), record])
      return [...notices, ...keys.notices(agentLaunch.name)]
    },
    keys: () => ({
      variables: { ...variables, ...keys.forProvider(known) },
      given: keys.given,
      renews: record.renewal !== undefined,
    }),
    async prepare(workspace, workingCopy, { env, origin, lease }) {
      if (record.isOwners && origin) {
        origin.provider = provider.hosts
        origin.unconfirmed = unconfirmed
      }
      if (lease) record.sealed = seal(workspace, lease, env)
      const { privateFiles = [] } = record
      // Exclude these paths from checkpoints before anything is copied in, or a capture could store it.
      const unkept = [...privateFiles.map(({ path }) => path), ...(record.history ?? []), ...record.scratch]
      const added = unkept.map((path) => keyOf(workspace.layout, path)).filter(isOutside)
      updateSettings(workspace, {
        workingState: { unkept: [...new Set([...(workspace.workingState.unkept ?? []), ...added])] },
      })
      const isInUse = liveSessions(workspace).some((other) => other.history && other.profile === agentLaunch.profile)
      if (shareable) await shareState(workspace, workingCopy, shareable, copies, isInUse)
      if (shareable && !isInUse) {
        await renewBookkeeping(workspace, record.own)
        await prepareFiles(workspace, workingCopy, shareable, privateFiles)
        await bringHistoryIn(workspace, workingCopy, shareable, copies)
      }
      if (shareable) record.lent.push(...rulesForPrivate(workspace, shareable, privateFiles))
      if (setSessionRules(workspace, [...liveSessions(workspace), record]))
        await raiseGatesQuietly(workspace, workingCopy)
      const isPrivate = (path: string): boolean => privateFiles.some((file) => file.path === realPathOf(path))
      const given = Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, env[name] ?? value]))
      starters.set(id, origin?.starter)
      const start = { id, agentLaunch, cwd, env, mayReadHost, variables: given, isPrivate }
      return prepareAgent(sessionContext, workspace, workingCopy, {
        ...start,
        caller: { ...caller, starter: origin?.starter },
      })
    },
    started({ agentState, workingState }, step) {
      noteKeys(workspace, step, keys.given)
      const idle = [...apart(places?.idle), ...(record.history ?? []), ...record.scratch, ...record.own].map((path) =>
        keyOf(workspace.layout, path.replace(/\/$/, '')),
      )
      workingState.unkeptIfEmpty = [...new Set([...(workingState.unkeptIfEmpty ?? []), ...idle])]
      agentState.sessions = { ...agentState.sessions, [id]: { ...record, step, told: workspace.log.lastSeq } }
    },
    async conclude(workspace, _, { hasTerminal }) {
      const conversation = workspace.agentState.sessions?.[id]?.conversations.at(-1)
      const again = hasTerminal && conversation && profile?.resuming?.(conversation)
      const hint = again
        ? [
            worded({
              code: 'resumable',
              message: prose`take it up again with ${cliIn(workspace.subject)`run ${agentLaunch.profile} ${again}`}`,
            }),
          ]
        : []
      return [...(await wrapUp(sessionContext, workspace)), ...hint]
    },
  }
  try {
    const stepwise = profile ? undefined : 'always'
    const started = await startCommand(
      workspace,
      caller,
      { ...job, command: agentLaunch.command, runHooks, stepwise },
      client,
    )
    watchSessionFiles(workspace)
    return started
  } catch (error) {
    starters.delete(id)
    await workspace
      .withLock('none', (locked) => wrapUp(sessionContext, locked))
      .catch(loggedUnlessGone('could not wrap up a session that failed to start', workspace))
    throw error
  }
}

/**
 * Wraps up each session that has ended, however it ended: gives the host its logins and history, and writes its handoff
 * note. Call after `captureChanges`.
 */
export async function wrapUp(sessionContext: SessionContext, workspace: Locked): Promise<Notice[]> {
  const notices: Notice[] = []
  const trying = (what: string, work: Promise<unknown>): Promise<unknown> =>
    work.catch((error) => notices.push(noticeOf(error, `could not ${what}: `)))
  for (const session of sessionsOf(workspace).filter(({ step }) => !workspace.workingState.open.includes(step))) {
    await trying(
      `give the host the login of ${session.agent}`,
      returnLogins(workspace, session).then((said) => notices.push(...said)),
    )
    await trying(
      `give the host the chat history of ${session.agent}`,
      returnHistory(workspace, session).then((said) => notices.push(...said)),
    )
    await trying(
      'write the handoff note',
      writeHandoff(sessionContext, workspace, session, starters.get(session.id)).then((said) => notices.push(...said)),
    )
    starters.delete(session.id)
    updateSession(workspace, session.id, undefined)
  }
  const { workingCopy } = workspace
  if (setSessionRules(workspace, liveSessions(workspace)) && workingCopy?.channel.isOpen)
    await raiseGates(workspace, workingCopy)
  if (!sessionsOf(workspace).some(({ profile }) => profile === 'opencode'))
    sessionContext.providerLogins.removeWriter(workspace)
  return notices
}

function unconfirmedNotices({ policy }: Workspace, { name }: AgentLaunch, unconfirmed: string[]): Notice[] {
  const asking = unconfirmed.filter((pattern) => {
    const { host = '', port = 443 } = parseHost(pattern) ?? {}
    return policy.networkDefault?.rule === 'deny' && !hostRuleAt(policy.hosts, { host, port })
  })
  if (!asking[0]) return []
  const message = `a login of ${name} was made while a workspace could write it, so pawl asks before it opens ${asking.join(', ')}`
  return [
    worded({
      code: 'untrusted',
      message,
      hint: prose`if the login is yours, run ${cli`rule allow --host ${asking[0]}`}`,
    }),
  ]
}

function busyNotices(workspace: Workspace, { inside }: Caller): Notice[] {
  const [other] = inside ? [] : liveSessions(workspace)
  if (!other) return []
  const message = `the session ${other.id} is at work in this workspace too (step ${other.step}), and you will share its files`
  return [
    worded({
      code: 'shared-workspace',
      message,
      hint: prose`give this one a workspace of its own: ${cli`run --new NAME …`}`,
    }),
  ]
}
