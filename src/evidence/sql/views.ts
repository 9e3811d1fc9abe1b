// The views that `pawl sql` can query. They are a stable interface: add columns, but never change or remove one.

export const VIEWS = {
  workspaces: 'id, name, project, engine, forked_from, forked_at_step, created_at, removed_at',
  steps: `workspace, workspace_id, step, kind, command, argv, cwd, exit_code, cut_off, started_at, ended_at, seconds, actor,
    trigger, session, agent, parent, target, names, policy, undone, expired, imported`,
  effects: 'workspace, workspace_id, step, op, path, to_path, host, outcome, pid, parent_pid, exe',
  changes: 'workspace, workspace_id, step, kind, path, from_path, outside',
  checks: 'workspace, workspace_id, step, name, command, passed, external, at, status',
  approvals: 'workspace, workspace_id, step, verdict, reviewer, comment, at, status',
}

export type View = keyof typeof VIEWS
export type Cell = string | number | boolean | null | undefined

/** One line that the daemon sends to the query process: rows for a view or, last of all, the query. */
export type Feed = { view: View; rows: Cell[][] } | { query: string }
