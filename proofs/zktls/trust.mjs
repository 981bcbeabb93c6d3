// Reclaim has its own TLS, which does not read Node's setting for a private certificate authority.
import { readFileSync } from "node:fs";

const file = process.env.NODE_EXTRA_CA_CERTS;
const certificates = file && readFileSync(file, "utf8").match(/-----BEGIN[^]+?-----END[^\n]+/g);
globalThis.TLS_ADDITIONAL_ROOT_CA_LIST = certificates || [];
