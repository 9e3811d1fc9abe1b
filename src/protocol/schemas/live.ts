// What a running workspace has: processes, terminals, files, ports and triggers.
import { z } from 'zod'
import { notices } from './changes.ts'
import { bool, int, named, text } from './primitives.ts'

export const process = named('Process', {
  pid: int,
  parent: int,
  step: int,
  command: z.array(text),
  ports: z.array(int).describe('The TCP ports that it listens on.'),
})
export type ProcessInfo = z.infer<typeof process>

export const terminalSize = z.object({
  rows: int,
  columns: int,
})
export type TerminalSize = z.infer<typeof terminalSize>

export const terminal = terminalSize
  .extend({
    name: text,
    step: int,
    command: z.array(text),
    clients: int,
    exitCode: int.optional().describe("Absent while the terminal's command runs."),
  })
  .meta({ id: 'Terminal' })
export type TerminalInfo = z.infer<typeof terminal>

export const openedTerminal = terminal.extend({ notices })
export type OpenedTerminal = z.infer<typeof openedTerminal>

export const screen = terminalSize
  .extend({
    text: text.describe('The visible screen, as lines of plain text.'),
    ansi: text.describe(
      'Output that redraws the screen on a blank terminal of the same size, with its scrollback, colours and modes.',
    ),
    cursor: z.object({ row: int, column: int }),
    offset: int.describe("How many bytes of the command's output the screen reflects."),
  })
  .meta({ id: 'Screen' })
export type Screen = z.infer<typeof screen>

export const file = named('File', {
  name: text,
  path: text,
  type: z.enum(['file', 'directory', 'symlink', 'other']),
  size: int,
  mode: int,
  owner: text,
  group: text,
  modifiedAt: text,
  target: text.optional(),
})
export type FileInfo = z.infer<typeof file>

export const forward = named('Forward', {
  port: int,
  hostPort: int,
  url: text,
})
export type Forward = z.infer<typeof forward>

export const preview = named('Preview', {
  port: int,
  public: bool,
  url: text.describe('For a private preview this is a signed link, except in a listing.'),
  expiresAt: text.optional(),
})
export type Preview = z.infer<typeof preview>

export const trigger = named('Trigger', {
  id: int,
  kind: z.enum(['cron', 'webhook']),
  command: z.array(text),
  cron: text.optional(),
  nextAt: text.optional(),
  url: text.optional(),
  secret: text
    .optional()
    .describe("The secret that signs a webhook's requests. It is returned only when the webhook is created."),
  lastStep: int.optional(),
  problem: text.optional().describe('Why the trigger last failed to start its command.'),
})
export type Trigger = z.infer<typeof trigger>
