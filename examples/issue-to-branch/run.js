// Turns the issues of several customers into branches of their repositories, and prints what each has used.
// README.md says how to run it.
import { readFileSync } from 'node:fs'
import { connect, PawlError } from 'pawl'
import { signIn, solve } from './service.js'

const { PAWL_URL: url, PAWL_TOKEN: token } = process.env
if (!url || !token || !process.argv[2]) {
  console.error('usage: PAWL_URL=… PAWL_TOKEN=… node run.js CUSTOMERS.json')
  process.exit(2)
}
const customers = JSON.parse(readFileSync(process.argv[2], 'utf8'))
const operator = await connect({ url, token })

/** Words a failure for the customer, so that it holds up neither their other issues nor anybody else. */
function explain(error) {
  if (!(error instanceof PawlError)) throw error
  return `${error.code}: ${error.message}`
}

await Promise.all(
  customers.map(async (customer) => {
    const pawl = await signIn(operator, url, customer)
    for (const issue of customer.issues)
      console.log(`${customer.name} #${issue.number}: ${await solve(pawl, customer, issue).catch(explain)}`)
    await pawl.close()
  }),
)
for (const { tenant, awakeSeconds, cpuSeconds } of await operator.tenants.usage())
  console.log(`${tenant} has used ${awakeSeconds.toFixed(2)} s awake and ${cpuSeconds.toFixed(2)} s of CPU`)
await operator.close()
