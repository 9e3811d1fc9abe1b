// A project's history graph, which gives the merge base of any two states.
export { Branch } from './branch.ts'
export { Graph } from './graph.ts'
export { placeImported } from './imported.ts'
export { deleteNodes, hasNodes, type NodeRow, nodeRows, setParents } from './nodes.ts'
export { type Join, keepPositionsOf, type Position, Positions, PRESENT } from './positions.ts'
export type { State } from './state.ts'
export { isDisputed } from './virtual-base.ts'
export { eachLine, LINES, projectOf, sameProject, stateFrom, type Tips, withProject } from './zones.ts'
