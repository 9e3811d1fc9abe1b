// The workspace's goal, as the title of the Review tab.

import type { JSX } from 'preact'
import { oneLine } from '../../model/text.ts'
import { useScene } from '../scene.ts'

export function Goal({ goal }: { goal: string }): JSX.Element {
  const { workspace } = useScene()
  const [title = '', ...rest] = goal.split('\n').filter((line) => !/^(#+ *goal:?)?\s*$/i.test(line))
  return (
    <>
      <h1 title={oneLine(goal, 2000)}>{oneLine(title.replace(/^#+ */, ''), 200) || `Work in ${workspace.name}`}</h1>
      {rest.length > 0 && <p class="muted goal">{oneLine(rest.join(' '), 400)}</p>}
    </>
  )
}
