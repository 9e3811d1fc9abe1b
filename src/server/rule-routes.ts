import { Hono } from 'hono'
import { stream } from 'hono/streaming'
import type { Notice } from '../protocol/api.ts'
import { writeStartingFiles } from '../workspace/host/own-files.ts'
import type { Registry } from '../workspace/registry.ts'
import { answerQuestion } from '../workspace/rules/answers.ts'
import { explainHost, explainPath, listRules } from '../workspace/rules/explain.ts'
import { setRule, trust } from '../workspace/rules/verbs.ts'
import { agentOf, callerOf, notForAgents, requestOf } from './caller.ts'
import { bodyOf, parse, schemas } from './schemas.ts'
import { scopeOf } from './scope.ts'

export function ruleRoutes(registry: Registry): Hono {
  const routes = new Hono()
  routes.post('/rules', async (c) => {
    const { kind, subject = '', rule, save, ...where } = await bodyOf(c.req, schemas.rule)
    const edit = { kind, subject, rule: rule === 'unset' ? undefined : rule }
    return c.json(await setRule(registry, await scopeOf(registry, c, where), callerOf(requestOf(c)), edit, save))
  })
  routes.post('/rules/list', async (c) => {
    const scope = await scopeOf(registry, c, await bodyOf(c.req, schemas.scope))
    const { rulebook } = scope.project
    rulebook.reload()
    const message = `pawl.yaml is not trusted, so these are not in force:\n  ${rulebook.untrusted.join('\n  ')}`
    const notices: Notice[] = rulebook.untrusted.length > 0 ? [{ message, hint: 'accept it with `pawl trust`' }] : []
    return c.json({ rules: listRules(scope), notices })
  })
  routes.post('/rules/explain', async (c) => {
    const { kind, subject, env = {}, ...where } = await bodyOf(c.req, schemas.explain)
    const scope = await scopeOf(registry, c, where)
    scope.project.rulebook.reload()
    if (kind === 'path') return c.json(explainPath(scope, subject))
    // Explaining a host looks its name up, and reads the files that the variables name.
    if (agentOf(c)) throw notForAgents()
    return c.json(await explainHost(scope, subject, env))
  })
  routes.post('/trust', async (c) =>
    c.json(await trust(registry, (await scopeOf(registry, c, await bodyOf(c.req, schemas.scope))).project)),
  )
  routes.post('/init', async (c) => {
    const { project } = await scopeOf(registry, c, await bodyOf(c.req, schemas.scope))
    return c.json({ written: writeStartingFiles(project.root) })
  })

  routes.get('/questions', async (c) => {
    const { project, workspace } = await scopeOf(registry, c, parse(schemas.scope, c.req.query()))
    return c.json(registry.questions.list(workspace ? [workspace] : registry.all(project)))
  })
  routes.get('/questions/watch', async (c) => {
    const { project, workspace } = await scopeOf(registry, c, parse(schemas.scope, c.req.query()))
    c.header('content-type', 'application/x-ndjson')
    return stream(c, async (lines) => {
      const send = (value: object): void => void lines.write(`${JSON.stringify(value)}\n`)
      send({ waiting: [] })
      const stop = registry.questions.watch({
        sees: (each) => each.project.root === project.root && (workspace ?? each) === each,
        changed: (waiting) => send({ waiting }),
      })
      const { socket } = requestOf(c)
      if (!socket.destroyed) await new Promise((gone) => socket.once('close', gone))
      stop()
    })
  })
  routes.post('/questions/:id{[0-9]+}/answer', async (c) => {
    const { answer, directory } = await bodyOf(c.req, schemas.answer)
    return c.json(await answerQuestion(registry, callerOf(requestOf(c)), Number(c.req.param('id')), answer, directory))
  })
  return routes
}
