// Makes the test's certificate the only public authority that Node knows, since a test cannot get a real one to sign.
const { readFileSync } = require('node:fs')
const Module = require('node:module')

const tls = { ...require('node:tls'), rootCertificates: [readFileSync(process.env.CURL_CA_BUNDLE, 'utf8')] }
const load = Module._load
Module._load = (name, ...rest) => (name === 'node:tls' ? tls : load(name, ...rest))
