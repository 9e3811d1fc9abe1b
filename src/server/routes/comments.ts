// A reviewer's comments on lines. An agent may read them, and only a person may write or resolve one.

import { addComment, listComments, setCommentStatus } from '../../history/index.ts'
import { route, withLock } from '../route.ts'

export const commentRoutes = [
  route({
    at: 'GET /workspaces/:workspace/comments',
    summary: 'Its open comments, or `all` of them',
    needs: 'viewer',
    handle: ({ workspace, identity, input }) => listComments(workspace, identity, input),
  }),
  route({
    at: 'POST /workspaces/:workspace/comments',
    summary: 'Comment on a line. The agent is given it with its next tool result, prompt or briefing',
    needs: 'reviewer',
    status: 201,
    handle: withLock('changes', addComment),
  }),
  route({
    at: 'POST /workspaces/:workspace/comments/resolve',
    summary: 'Resolve comments',
    needs: 'reviewer',
    handle: withLock('none', (workspace, caller, { ids }) => setCommentStatus(workspace, caller, ids, 'resolved')),
  }),
  route({
    at: 'POST /workspaces/:workspace/comments/reopen',
    summary: 'Open resolved comments again, and give them to the agent again',
    needs: 'reviewer',
    handle: withLock('none', (workspace, caller, { ids }) => setCommentStatus(workspace, caller, ids, 'open')),
  }),
]
