// The messages of the run channel, and of the WebSocket that attaches to a command.
import { z } from 'zod'
import { COPIED_INPUT_BYTES } from '../../model/limits.ts'
import { denial } from './access.ts'
import { notices } from './changes.ts'
import * as field from './fields.ts'
import { applied } from './history.ts'
import { screen, terminalSize } from './live.ts'
import { bool, int, text } from './primitives.ts'
import { step } from './steps.ts'

export const stream = z.enum(['stdout', 'stderr'])
export type Stream = z.infer<typeof stream>

export const streams = z.strictObject({
  stdin: z.enum(['none', 'pipe', 'terminal']),
  stdinFile: text
    .max(2 * COPIED_INPUT_BYTES)
    .optional()
    .describe('With `pipe`: all of the input, in base64. The command gets it as a file, and `input` is not used.'),
  stdout: z.enum(['pipe', 'terminal']),
  stderr: z.enum(['pipe', 'terminal', 'stdout']).describe('`stdout`: one pipe for both, so that their order is kept.'),
  terminal: z
    .strictObject({ ...field.size, raw: bool })
    .optional()
    .describe("`raw`: the caller's own terminal passes everything through. Otherwise it still echoes and edits lines."),
})
export type Streams = z.infer<typeof streams>

export const runRequest = z.strictObject({
  command: field.agentLaunchFields.command,
  cwd: field.launching.cwd.describe("Absolute, or relative to the workspace's directory."),
  env: field.launching.env.describe(
    "The caller's environment. For the daemon's own user it counts as the host's environment. For any other " +
      "caller it is added to the host's.",
  ),
  umask: field.launching.umask,
  streams,
  bare: field.launching.bare.describe('Start the command without first running `setup:` and starting `services:`.'),
  timeoutSeconds: z.number().positive().optional(),
  apply: bool.optional(),
  pass: field.launching.pass.describe('Variables to pass to the command although they look like secrets.'),
  tethered: bool.optional().describe('Kill the command if its client disconnects first.'),
  interactive: bool
    .optional()
    .describe(
      'A person is watching: questions are sent as events, and ports that the command listens on are forwarded.',
    ),
  agent: field.agentLaunchFields.agent.describe(
    'A built-in agent, or one that pawl.yaml defines. `command` then holds only its extra arguments.',
  ),
  unattended: field.agentLaunchFields.unattended.describe('Run the command as a session that no person watches.'),
  check: field.text
    .optional()
    .describe("Run the command as the check of this name. An empty `command` means the check's known command."),
  once: z
    .strictObject({ key: field.text, attempt: field.text })
    .optional()
    .describe('Run the command as a side effect, using this attempt that the ledger granted.'),
})
/** In these strings a byte that is not UTF-8 is a lone surrogate, U+DC80 to U+DCFF. */
export type RunRequest = z.infer<typeof runRequest>

export const runResult = z.object({
  step: step.extend({ exitCode: int }),
  problem: text.optional().describe('Why the program could not be started.'),
  denied: z.array(denial),
  applied: applied.optional(),
  notices,
  keepAlive: bool.optional().describe('The channel can run another command.'),
})
export type RunResult = z.infer<typeof runResult>

export const runInput = z.strictObject({ bytes: z.instanceof(Buffer) })
export type RunInput = z.infer<typeof runInput>

export const runCloseOutput = z.strictObject({ stream })
export type RunCloseOutput = z.infer<typeof runCloseOutput>

export const runResize = z.strictObject(field.size)

export const runSignal = z.strictObject({ signal: field.signal })
export type RunSignal = z.infer<typeof runSignal>

export const runOutput = runInput.extend({ stream })
export type RunOutput = z.infer<typeof runOutput>

export const runExited = z.object({ inputTaken: int.optional().describe('How many bytes of stdin the command read.') })
export type RunExited = z.infer<typeof runExited>

export const runBrowse = z.object({ url: text })
export type RunBrowse = z.infer<typeof runBrowse>

export const attachEvent = z.union([
  screen.extend({ type: z.literal('screen') }).describe('A snapshot of the screen, which replaces all earlier output.'),
  z
    .object({ type: z.literal('gap'), from: int, to: int })
    .describe('The bytes from `from` up to `to` are no longer buffered.'),
  terminalSize.extend({ type: z.literal('resize') }),
  z.object({ type: z.literal('exit'), step: int, exitCode: int.optional() }),
])
export type AttachEvent = z.infer<typeof attachEvent>

export const attachOrder = z.discriminatedUnion('type', [
  runResize.extend({ type: z.literal('resize') }),
  runSignal.extend({ type: z.literal('signal') }),
  z.strictObject({ type: z.literal('end') }),
])
export type AttachOrder = z.infer<typeof attachOrder>
