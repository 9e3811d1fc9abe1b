/**
 * Variables that keep every test away from AWS and from the machine's metadata service. The endpoint is no URL, so S3,
 * STS and single sign-on all fail until a test names a server of its own.
 */
export const NO_AWS = { AWS_EC2_METADATA_DISABLED: 'true', AWS_ENDPOINT_URL: 'none-in-tests' }
