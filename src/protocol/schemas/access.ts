// What commands accessed, the rules that decide it, and the questions that pawl asks about it.
import { z } from 'zod'
import { ANSWERS, RULE_KINDS } from '../../model/rules.ts'
import { notices } from './changes.ts'
import { int, named, text } from './primitives.ts'

export const effectOp = z.enum(['read', 'list', 'write', 'create', 'delete', 'rename', 'attr', 'exec', 'connect'])
export type EffectOp = z.infer<typeof effectOp>

export const outcome = z.enum(['ok', 'missing', 'denied', 'failed'])
/** `denied`: pawl refused the access. `failed`: the kernel refused it, for a reason other than pawl's rules. */
export type Outcome = z.infer<typeof outcome>

export const effect = z.object({
  op: z.enum([...effectOp.options, 'resolve']),
  path: text.optional(),
  pathBase64: text.optional(),
  host: text
    .optional()
    .describe(
      "`NAME:PORT`, or `NAME` for `resolve`, or `ssh-agent` or `gpg-agent` for a signature, or `push` for a push with one of the project's logins.",
    ),
  to: text.optional().describe('The new name, for a rename.'),
  pid: int.describe('The pid as processes in the workspace see it.'),
  exe: text,
  outcome,
})
export type Effect = z.infer<typeof effect>

export const denial = effect
  .extend({
    remedy: text
      .optional()
      .describe("The SDK's call that would allow the access, if there is one. The CLI gets a command instead."),
  })
  .meta({ id: 'Effect' })
export type Denial = z.infer<typeof denial>

export const question = named('Question', {
  id: int,
  state: z
    .enum(['waiting', 'missed'])
    .describe('`missed`: nobody answered, so the access was denied. The question can still be answered for next time.'),
  workspace: text,
  project: text
    .nullable()
    .optional()
    .describe("The workspace's project, given in a list of questions. Null for a workspace with no project."),
  step: int.describe('0 for the question about `.env` that comes before a first command.'),
  op: z.enum([...effectOp.options, 'sign', 'push']),
  path: text.optional(),
  paths: z
    .array(text)
    .optional()
    .describe('Every path, when several accesses in quick succession share one question. An answer covers them all.'),
  directory: text.optional().describe('The directory that the answer `always` can allow instead of the single file.'),
  host: text.optional(),
  name: text.optional().describe('The name that was asked for, where `host` is the address that it resolves to.'),
  exe: text,
  askedAt: text,
})
export type Question = z.infer<typeof question>

export const answered = question
  .pick({ id: true, op: true, path: true, paths: true, host: true })
  .extend({
    answer: z.enum(ANSWERS),
    directory: text.optional().describe('The answer was for this directory.'),
    by: text,
    at: text,
  })
  .meta({ id: 'Answered' })
export type Answered = z.infer<typeof answered>

export const rule = named('Rule', {
  kind: z.enum(RULE_KINDS),
  subject: text,
  rule: text,
  source: text.describe('Where the rule comes from: `FILE:LINE`, `default`, or who set it and for what.'),
})
export type RuleInfo = z.infer<typeof rule>

export const waitingQuestions = z.object({ waiting: z.array(question) })
export type WaitingQuestions = z.infer<typeof waitingQuestions>

export const answerResult = z.object({ answered, notices })
export type AnswerResult = z.infer<typeof answerResult>

export const ruleSet = z.object({
  rule: z.object({
    kind: z.enum(RULE_KINDS),
    subject: text,
    rule: text.optional().describe('Absent if the rule was unset.'),
  }),
  notices,
})
export type RuleSet = z.infer<typeof ruleSet>

export const ruleList = z.object({ rules: z.array(rule), notices })
export type RuleList = z.infer<typeof ruleList>

export const explainedRule = rule.extend({ target: text.describe('The path or host that was asked about.') })
export type ExplainedRule = z.infer<typeof explainedRule>

export const trusted = z.object({
  accepted: z.array(text).describe('What the file allows that was not trusted before.'),
  notices,
})
export type Trusted = z.infer<typeof trusted>
