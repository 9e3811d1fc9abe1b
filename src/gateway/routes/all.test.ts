import { expect, test } from 'vitest'
import { ENDPOINTS } from '../../protocol/endpoints/all.ts'
import { GATEWAY_ROUTES } from './all.ts'

test('a gateway has exactly one way to serve each route of the API', () => {
  expect(GATEWAY_ROUTES.map(({ at }) => at).sort()).toEqual(Object.keys(ENDPOINTS).sort())
})
