// What the routes for rules and questions take and give.
import { z } from 'zod'
import { ANSWERS, PATH_RULES, RULE_KINDS } from '../../model/rules.ts'
import { absolute, flag, text, variables, where, whereInQuery } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const scope = z.strictObject({ project: where, workspace: text.optional() })
export const scopeInQuery = scope.extend({ project: whereInQuery })
const onHost = scope.extend({ project: absolute })

export const ruleEndpoints = {
  'POST /rules': {
    input: scope.extend({
      kind: z.enum(RULE_KINDS),
      subject: text.optional(),
      rule: z.enum([...PATH_RULES, 'unset']),
      save: flag,
    }),
    output: shapes.ruleSet,
  },
  'POST /rules/list': { input: scope, output: shapes.ruleList },
  'POST /rules/explain': {
    input: scope.extend({ kind: z.enum(['path', 'host']), subject: text.min(1), env: variables.optional() }),
    output: shapes.explainedRule,
  },
  'PUT /workspaces/:workspace/policy': {
    input: z.strictObject({
      policy: z
        .union([z.record(text, z.unknown()), text])
        .describe('In the shape of pawl.yaml, as an object or as YAML.'),
    }),
    output: shapes.onlyNotices.extend({ step: z.int() }),
  },
  'POST /trust': { input: onHost, output: shapes.trusted },
  'POST /init': { input: onHost, output: shapes.initialized },
  'GET /questions': { input: scopeInQuery, output: z.array(shapes.question) },
  'GET /questions/watch': { input: scopeInQuery, raw: 'lines', output: shapes.waitingQuestions },
  'POST /questions/:question/answer': {
    input: z.strictObject({ answer: z.enum(ANSWERS), directory: flag }),
    output: shapes.answerResult,
  },
} as const
