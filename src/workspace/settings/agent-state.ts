import { z } from 'zod'
import { KNOWN_AGENTS, LOGIN_FORMATS } from '../../model/agents.ts'
import { ROLES } from '../../model/roles.ts'
import { PATH_RULES } from '../../model/rules.ts'

const privateFile = z.object({
  path: z.string(),
  /** The file is the agent's login, so the credentials that the agent writes to it are copied to the host. */
  isLogin: z.literal(true).optional(),
  format: z.enum(LOGIN_FORMATS).optional(),
  /** The agent wrote more than plain credentials to its login, and the host did not get that part. */
  isFiltered: z.literal(true).optional(),
  /** The host's file that is read in its place. */
  source: z.string().optional(),
  /** Set once the agent has written the workspace's copy: the digest that the host's file had at that time. */
  writtenOver: z.string().optional(),
  /** The agent has renewed its login, and the new one was copied to the host. */
  isRenewed: z.literal(true).optional(),
})
/** A file that opens only to an agent's own processes. */
export type PrivateFile = z.infer<typeof privateFile>

const copiedOut = z.object({
  length: z.number(),
  /** A digest of the last bytes before `length`, or of the whole file if it `isNew`. */
  digest: z.string(),
  /** The running session created the file. */
  isNew: z.literal(true).optional(),
  /** The agent changed the file other than by appending to it. */
  wasRewritten: z.literal(true).optional(),
})
/** How much of one of an agent's history files has been copied to the host. */
export type CopiedOut = z.infer<typeof copiedOut>

const sessionRecord = z.object({
  step: z.number(),
  agent: z.string(),
  /** Which built-in agent this is, if any. A built-in agent has hooks, which report when it fetches from the web. */
  profile: z.enum(KNOWN_AGENTS).optional(),
  /**
   * Host patterns of the model's provider. Text from those hosts is the agent's own output, and not foreign content.
   */
  provider: z.array(z.string()),
  /** The host's owner started the session, so it gets the host's keys and login, and can reach its provider. */
  isOwners: z.literal(true).optional(),
  /** The agent's own paths. Writes to them are not attributed to its tool calls. */
  own: z.array(z.string()),
  scratch: z.array(z.string()),
  /** Rules for the agent's settings and history files, which hold only while the session runs. */
  lent: z.array(z.object({ path: z.string(), rule: z.enum(PATH_RULES) })),
  privateFiles: z.array(privateFile).optional(),
  /** Path prefixes under which new files and appended text are copied to the host, except under those in `guarded`. */
  history: z.array(z.string()).optional(),
  guarded: z.array(z.string()).optional(),
  /** opencode's database, whose new rows go to the host. */
  database: z.string().optional(),
  /** The fields of a JSON file that go to the host along with a login. */
  account: z.object({ path: z.string(), fields: z.array(z.string()) }).optional(),
  renewal: z
    .object({
      urls: z.array(z.string()),
      lock: z.object({ path: z.string(), isFile: z.boolean().optional() }).optional(),
    })
    .optional(),
  /** The secrets behind the session's placeholders, encrypted with a key that only the session's processes have. */
  sealed: z.string().optional(),
  /** The only MCP servers that the agent may use. */
  mcp: z.array(z.string()).optional(),
  /** If set, the changes of each tool call are applied to the host at once, as this caller. */
  applier: z.object({ actor: z.string(), role: z.enum(ROLES), isScoped: z.boolean().optional() }).optional(),
  /** The agent's own ids for the conversations in this session. */
  conversations: z.array(z.string()),
  /** The latest prompts that are still part of the agent's conversation. Absent until the first one. */
  turns: z
    .array(
      z.object({
        step: z.number(),
        /** The agent's id for the prompt, and how long its transcript was before it. */
        id: z.string().optional(),
        offset: z.number(),
        /** The message that the prompt follows in the transcript, once that is known. */
        follows: z.string().optional(),
      }),
    )
    .optional(),
  /** Claude Code's transcript, while a turn runs that its user may interrupt. */
  transcript: z.string().optional(),
  /** The agent has ended its turn, and waits for a prompt. */
  isIdle: z.literal(true).optional(),
  /** The sequence number of the last log event that the agent was told about. */
  told: z.number(),
  /** Feedback that could not be given to the agent when it arose, kept for the next chance. */
  untold: z.string().optional(),
})
/** A session, from its start until its handoff is written. */
export type SessionRecord = z.infer<typeof sessionRecord>

export const agentState = z.object({
  sessions: z.record(z.string(), sessionRecord).optional(),
  copiedOut: z.record(z.string(), copiedOut).optional(),
  /** Copying the workspace's opencode chats to the host's database failed, and is retried after the next session. */
  owesChats: z.literal(true).optional(),
})
/** The sessions of a workspace's agents, and what has been copied from them to the host. */
export type AgentState = z.infer<typeof agentState>
