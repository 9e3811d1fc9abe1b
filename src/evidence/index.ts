// A workspace's signed log of events, and the steps and reports that are read from it.
export { toAsciicast } from './asciicast.ts'
export { bytesOf, type Description, describe, describeGit, differVisibly, shown, toChange } from './describe.ts'
export {
  type Changed,
  type CheckResult,
  type Commented,
  type CommentMarked,
  type Ended,
  type Event,
  hasExpired,
  isApplied,
  isRemark,
  isUnasked,
  type Logged,
  type Remembered,
  type Reported,
  type Reviewed,
  recordsOf,
  type Slice,
  type Started,
  treesOf,
} from './events.ts'
export { deleteLog, Log, loggedWorkspaces, only, workspacesThatReported } from './log.ts'
export { Prompts, type Said } from './prompts.ts'
export { Redactor } from './redactor.ts'
export { gather, type Source, sourceOf, sourcesOf } from './report/gather.ts'
export { toHtml } from './report/html.ts'
export { toMarkdown } from './report/markdown.ts'
export { Sources, type Taken, takenFrom } from './sources.ts'
export { rowsFor, type Subject } from './sql/rows.ts'
export { type Cell, type Feed, VIEWS, type View } from './sql/views.ts'
export {
  describeStep,
  effectTables,
  type History,
  isHost,
  namesOf,
  netChange,
  StepReader,
  storedOutput,
  storedRecording,
  toEffect,
  unexpired,
  withLateOutput,
} from './steps.ts'
