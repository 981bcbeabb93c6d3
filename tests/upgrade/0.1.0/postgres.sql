SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA aioum_index;
CREATE SCHEMA aioum_node_ledger;
CREATE FUNCTION aioum_index.listing_removed() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN
    DELETE FROM listing_terms WHERE term = ANY (string_to_array(OLD.terms, ' ')) AND id = OLD.id;
    RETURN NULL;
END $$;
CREATE FUNCTION aioum_index.listings_added() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN
    INSERT INTO listing_terms SELECT unnest(string_to_array(terms, ' ')), id FROM added ORDER BY 1, 2;
    RETURN NULL;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE aioum_index.catalogues (
    service bigint NOT NULL,
    digest text NOT NULL
);
CREATE TABLE aioum_index.checkpoints (
    block bigint NOT NULL,
    hash text NOT NULL,
    "time" bigint NOT NULL,
    events bigint NOT NULL,
    is_final bigint NOT NULL
);
CREATE TABLE aioum_index.listing_terms (
    term text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL
);
CREATE TABLE aioum_index.listings (
    id bigint NOT NULL,
    service bigint NOT NULL,
    terms text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL
);
CREATE TABLE aioum_index.nodes (
    operator text NOT NULL,
    body text NOT NULL
);
CREATE TABLE aioum_index.progress (
    deployment text,
    revision bigint NOT NULL
);
CREATE TABLE aioum_index.records (
    key text NOT NULL,
    kind text NOT NULL,
    parent text,
    client text,
    "position" bigint NOT NULL,
    block bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE aioum_index.replaced (
    key text NOT NULL,
    block bigint NOT NULL,
    body text NOT NULL,
    replaced_at bigint NOT NULL
);
CREATE TABLE aioum_index.store_format (
    version bigint NOT NULL
);
CREATE TABLE aioum_index.words (
    word text NOT NULL COLLATE pg_catalog."C",
    listings bigint NOT NULL
);
CREATE TABLE aioum_node_ledger.earnings (
    service bigint NOT NULL,
    asset bytea NOT NULL,
    totals text NOT NULL
);
CREATE TABLE aioum_node_ledger.node_keys (
    secret bytea NOT NULL,
    retired_at bigint
);
CREATE TABLE aioum_node_ledger.progress (
    owner text,
    serves bigint NOT NULL,
    final_block bigint
);
CREATE TABLE aioum_node_ledger.records (
    session bytea NOT NULL,
    number bigint NOT NULL,
    call bytea,
    request_hash bytea,
    "time" bigint,
    amount bytea,
    signature bytea,
    run bigint,
    outcome bigint,
    response_hash bytea,
    response bigint
);
CREATE TABLE aioum_node_ledger.responses (
    key bigint NOT NULL,
    stored_at bigint NOT NULL,
    bytes bigint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE ONLY aioum_node_ledger.responses ALTER COLUMN body SET STORAGE EXTERNAL;
CREATE SEQUENCE aioum_node_ledger.runs
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE;
CREATE TABLE aioum_node_ledger.sales (
    id bytea NOT NULL,
    fingerprint bytea NOT NULL,
    since_block bigint NOT NULL,
    forget_at bigint NOT NULL,
    run bigint NOT NULL,
    state text NOT NULL,
    response bigint,
    response_hash bytea,
    transaction_hash text
);
CREATE TABLE aioum_node_ledger.sessions (
    id bytea NOT NULL,
    wake_at bigint NOT NULL,
    owed bigint NOT NULL,
    block bigint NOT NULL,
    first_seen bigint NOT NULL,
    sighting text NOT NULL
);
CREATE TABLE aioum_node_ledger.store_format (
    version bigint NOT NULL
);
INSERT INTO aioum_index.catalogues VALUES (1, '0x62890cae132773962cfc06ed493e76f38fb145138c2a5acbd70f15379b04db45');
INSERT INTO aioum_index.catalogues VALUES (2, '0x64e75b46f7a136d5ae1e7db833f1da41a341c5de09bdfb2965f65824cd071af8');
INSERT INTO aioum_index.checkpoints VALUES (115, '0x955f7cc9059a8121b84d731d47f2ce8a856b0ab920860ab453c4cd2f6ef6ec12', 1798897655, 31, 1);
INSERT INTO aioum_index.checkpoints VALUES (119, '0xc84802d15ab7ac44b0de8d72c35606f6b3b4e52988a96f864cd91d61d05f544d', 1798897656, 2, 0);
INSERT INTO aioum_index.checkpoints VALUES (120, '0x9be7e8631c5c09cdef5abad40c64535fb5cd5baeced653b83865542004a27d76', 1798897657, 0, 0);
INSERT INTO aioum_index.listing_terms VALUES ('#70997970c51812dc3a010c7d01b50e0d17dc79c8', 1);
INSERT INTO aioum_index.listing_terms VALUES ('#70997970c51812dc3a010c7d01b50e0d17dc79c8', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('#70997970c51812dc3a010c7d01b50e0d17dc79c8', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('#70997970c51812dc3a010c7d01b50e0d17dc79c8', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('*', 1);
INSERT INTO aioum_index.listing_terms VALUES ('*', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('*', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('*', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('=e6a12fa9390403c1a5f7', 1);
INSERT INTO aioum_index.listing_terms VALUES ('=e6a12fa9390403c1a5f7', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('=e6a12fa9390403c1a5f7', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('=e6a12fa9390403c1a5f7', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('@30aac30d8e1f24996aaf', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('@30aac30d8e1f24996aaf', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('@c80ae716d6343b627217', 1);
INSERT INTO aioum_index.listing_terms VALUES ('@c80ae716d6343b627217', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('^echo', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('^echo', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('^wordcount', 1);
INSERT INTO aioum_index.listing_terms VALUES ('^wordcount', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('count', 1);
INSERT INTO aioum_index.listing_terms VALUES ('count', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('count', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('count', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('demo', 1);
INSERT INTO aioum_index.listing_terms VALUES ('demo', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('demo', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('demo', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('echo', 1);
INSERT INTO aioum_index.listing_terms VALUES ('echo', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('echo', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('echo', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('mcp', 1);
INSERT INTO aioum_index.listing_terms VALUES ('mcp', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('mcp', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('mcp', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('return', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('return', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('text', 1);
INSERT INTO aioum_index.listing_terms VALUES ('text', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('text', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('text', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('tool', 1);
INSERT INTO aioum_index.listing_terms VALUES ('tool', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('tool', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('tool', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('word', 1);
INSERT INTO aioum_index.listing_terms VALUES ('word', 4294967297);
INSERT INTO aioum_index.listing_terms VALUES ('word', 8589934594);
INSERT INTO aioum_index.listing_terms VALUES ('word', 12884901890);
INSERT INTO aioum_index.listing_terms VALUES ('wordcount', 1);
INSERT INTO aioum_index.listing_terms VALUES ('wordcount', 8589934594);
INSERT INTO aioum_index.listings VALUES (1, 1, 'wordcount mcp demo tool count word text echo ^wordcount * #70997970c51812dc3a010c7d01b50e0d17dc79c8 =e6a12fa9390403c1a5f7 @c80ae716d6343b627217', '{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","tool":"wordcount","description":"Counts the words in a text","inputSchema":{"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"},"apis":[]}');
INSERT INTO aioum_index.listings VALUES (4294967297, 1, 'echo mcp demo tool return text count word ^echo * #70997970c51812dc3a010c7d01b50e0d17dc79c8 =e6a12fa9390403c1a5f7 @30aac30d8e1f24996aaf', '{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","tool":"echo","description":"Returns its text","inputSchema":{"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"},"apis":[]}');
INSERT INTO aioum_index.listings VALUES (8589934594, 2, 'wordcount mcp demo tool count word text echo ^wordcount * #70997970c51812dc3a010c7d01b50e0d17dc79c8 =e6a12fa9390403c1a5f7 @c80ae716d6343b627217', '{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","tool":"wordcount","description":"Counts the words in a text","inputSchema":{"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"},"apis":[]}');
INSERT INTO aioum_index.listings VALUES (12884901890, 2, 'echo mcp demo tool return text count word ^echo * #70997970c51812dc3a010c7d01b50e0d17dc79c8 =e6a12fa9390403c1a5f7 @30aac30d8e1f24996aaf', '{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","tool":"echo","description":"Returns its text","inputSchema":{"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"},"apis":[]}');
INSERT INTO aioum_index.nodes VALUES ('0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', '{"endpoint":"http://127.0.0.1:51879","key":"0xbcd4042de499d14e55001ccbb24a551f3b954096","live":false,"problem":"the node gave no proof of its key: the server cannot be reached: error sending request: client error (Connect): tcp connect error: Connection refused (os error 111)","services":[],"listings":0}');
INSERT INTO aioum_index.nodes VALUES ('0x976ea74026e726554db657fa54763abd0c3a0aa9', '{"endpoint":"http://127.0.0.1:50197","key":"0x71be63f3384f5fb98995898a86b02fb2426c5788","live":false,"problem":"the node gave no proof of its key: the server cannot be reached: error sending request: client error (Connect): tcp connect error: Connection refused (os error 111)","services":[],"listings":0}');
INSERT INTO aioum_index.nodes VALUES ('0x70997970c51812dc3a010c7d01b50e0d17dc79c8', '{"endpoint":"http://127.0.0.1:41583","key":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","live":true,"problem":null,"services":[1,2],"listings":4}');
INSERT INTO aioum_index.progress VALUES ('0xB7f8BC63BbcaD18155201308C8f3540b07f84F5e on chain 31337', 3);
INSERT INTO aioum_index.records VALUES ('service/1', 'service', NULL, NULL, 1, 0, '{"id":"1","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","active":true,"category":"mcp:demo-tools","descriptorURI":"http://127.0.0.1:41583/descriptors/1","prices":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"}}');
INSERT INTO aioum_index.records VALUES ('service/2', 'service', NULL, NULL, 2, 0, '{"id":"2","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","active":true,"category":"mcp:demo-tools","descriptorURI":"http://127.0.0.1:41583/descriptors/2","prices":{"0x0000000000000000000000000000000000000000":"1000000000000000","0xe7f1725e7734ce288f8367e1bb143e90bb3f0512":"1000000"}}');
INSERT INTO aioum_index.records VALUES ('service/3', 'service', NULL, NULL, 3, 0, '{"id":"3","operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","active":true,"category":"mcp:demo-tools","descriptorURI":"http://127.0.0.1:51879/descriptors/1","prices":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"}}');
INSERT INTO aioum_index.records VALUES ('service/4', 'service', NULL, NULL, 4, 0, '{"id":"4","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","active":true,"category":"mcp:demo-tools","descriptorURI":"http://127.0.0.1:50197/descriptors/1","prices":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"}}');
INSERT INTO aioum_index.records VALUES ('step/1224736768', 'step', '1224736768', NULL, 1224736768, 0, '{"position":"1224736768","session":"1224736768","event":"opened","amount":"1000000","time":1798897639,"block":73,"txHash":"0x39d34d1844fd130b96183c4f190fe7e53be6b12b465d4ab9640f0cfc021d845d"}');
INSERT INTO aioum_index.records VALUES ('session/66451018075671829309004564043366199235938764795061859168440864459429714422894', 'session', '0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1224736768, 0, '{"id":"66451018075671829309004564043366199235938764795061859168440864459429714422894","position":"1224736768","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","serviceId":"3","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"settled","openedAt":1798897639,"closedAt":1798897639,"deposited":"1000000","spent":"1000000","operatorNet":"850000","protocolFee":"50000","delegatorShare":"100000","refund":"0","score":100,"disputeId":null}');
INSERT INTO aioum_index.records VALUES ('step/1241513984', 'step', '1224736768', NULL, 1241513984, 0, '{"position":"1241513984","session":"1224736768","event":"settled","amount":"1000000","time":1798897639,"block":74,"txHash":"0x034d58c71ece38be3361eeeb927db4f8d36fed5c2e4dd04ceb007bd907bef304"}');
INSERT INTO aioum_index.records VALUES ('rating/1258291200', 'rating', '0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1258291200, 0, '{"position":"1258291200","sessionId":"66451018075671829309004564043366199235938764795061859168440864459429714422894","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","score":100,"weight":"50000","time":1798897640}');
INSERT INTO aioum_index.records VALUES ('step/1258291200', 'step', '1224736768', NULL, 1258291200, 0, '{"position":"1258291200","session":"1224736768","event":"rated","amount":null,"time":1798897640,"block":75,"txHash":"0x2497877d88a1c2de2235d74a2a320b392efa9eba6a663742032d4f903ff2b8b2"}');
INSERT INTO aioum_index.records VALUES ('step/1342177280', 'step', '1342177280', NULL, 1342177280, 0, '{"position":"1342177280","session":"1342177280","event":"opened","amount":"5000000","time":1798897641,"block":80,"txHash":"0xd014e87d0ffce2a9d1adce63fce06b549257691572e43c260cd8f7ee1fa5f46d"}');
INSERT INTO aioum_index.records VALUES ('session/15971166346238483360269127508623421130419465663381693309101402529934043099319', 'session', '0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1342177280, 0, '{"id":"15971166346238483360269127508623421130419465663381693309101402529934043099319","position":"1342177280","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","serviceId":"3","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"open","openedAt":1798897641,"closedAt":null,"deposited":"5000000","spent":"0","operatorNet":"0","protocolFee":"0","delegatorShare":"0","refund":"0","score":null,"disputeId":null}');
INSERT INTO aioum_index.records VALUES ('session/7286940785921661988709142359573711912315516583552312372770463718182985981297', 'session', '0x976ea74026e726554db657fa54763abd0c3a0aa9', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1593835520, 0, '{"id":"7286940785921661988709142359573711912315516583552312372770463718182985981297","position":"1593835520","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","serviceId":"4","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"settled","openedAt":1798897648,"closedAt":1798897648,"deposited":"1000000","spent":"1000000","operatorNet":"850000","protocolFee":"50000","delegatorShare":"100000","refund":"0","score":100,"disputeId":null}');
INSERT INTO aioum_index.records VALUES ('step/1593835520', 'step', '1593835520', NULL, 1593835520, 0, '{"position":"1593835520","session":"1593835520","event":"opened","amount":"1000000","time":1798897648,"block":95,"txHash":"0x5377999eccf0666dc2df0724d24ad711bdd99a36d207ad2d46601289f1ed27ec"}');
INSERT INTO aioum_index.records VALUES ('step/1627389952', 'step', '1593835520', NULL, 1627389952, 0, '{"position":"1627389952","session":"1593835520","event":"settled","amount":"1000000","time":1798897648,"block":97,"txHash":"0xec321ffe274a654fa9d003da54b4afb02a2b9571d7cfc967616684eca401f204"}');
INSERT INTO aioum_index.records VALUES ('step/1644167168', 'step', '1593835520', NULL, 1644167168, 0, '{"position":"1644167168","session":"1593835520","event":"rated","amount":null,"time":1798897648,"block":98,"txHash":"0x7a624ced036492587b6682f131fa01e10e77e071d5afb20f4057f8a135c9d543"}');
INSERT INTO aioum_index.records VALUES ('rating/1644167168', 'rating', '0x976ea74026e726554db657fa54763abd0c3a0aa9', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1644167168, 0, '{"position":"1644167168","sessionId":"7286940785921661988709142359573711912315516583552312372770463718182985981297","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","score":100,"weight":"50000","time":1798897648}');
INSERT INTO aioum_index.records VALUES ('step/1728053248', 'step', '1728053248', NULL, 1728053248, 0, '{"position":"1728053248","session":"1728053248","event":"opened","amount":"5000000","time":1798897649,"block":103,"txHash":"0xa3b70da927557baef5849b5d93a3e2f24c5f8caf67d67066c5626d3bba8c002d"}');
INSERT INTO aioum_index.records VALUES ('session/73590136511464877842379491624952722074424407881866124710809196996986421315606', 'session', '0x976ea74026e726554db657fa54763abd0c3a0aa9', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1728053248, 0, '{"id":"73590136511464877842379491624952722074424407881866124710809196996986421315606","position":"1728053248","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","serviceId":"4","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"open","openedAt":1798897649,"closedAt":null,"deposited":"5000000","spent":"0","operatorNet":"0","protocolFee":"0","delegatorShare":"0","refund":"0","score":null,"disputeId":null}');
INSERT INTO aioum_index.records VALUES ('step/1761607680', 'step', '1761607680', NULL, 1761607680, 0, '{"position":"1761607680","session":"1761607680","event":"opened","amount":"5000000","time":1798897651,"block":105,"txHash":"0xb7348bd50df4639277facd0522786cf97dcbfa108c71f8899d2331836ff665fd"}');
INSERT INTO aioum_index.records VALUES ('session/29827348611219878337258947376559195208071611957169229717046461822239190570802', 'session', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1761607680, 0, '{"id":"29827348611219878337258947376559195208071611957169229717046461822239190570802","position":"1761607680","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","serviceId":"1","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"settled","openedAt":1798897651,"closedAt":1798897651,"deposited":"5000000","spent":"4000000","operatorNet":"3400000","protocolFee":"200000","delegatorShare":"400000","refund":"1000000","score":100,"disputeId":null}');
INSERT INTO aioum_index.records VALUES ('step/1795162112', 'step', '1761607680', NULL, 1795162112, 0, '{"position":"1795162112","session":"1761607680","event":"settled","amount":"4000000","time":1798897651,"block":107,"txHash":"0x3906cf3cde4fb60eddb889aa4d21932bcdd542cfe2283e0b06490c05ed2283a2"}');
INSERT INTO aioum_index.records VALUES ('hour/0x70997970c51812dc3a010c7d01b50e0d17dc79c8/1798894800', 'hour', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8', NULL, 1798894800, 0, '{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"3400000"},"ratings":1,"scoreSum":100}');
INSERT INTO aioum_index.records VALUES ('hour/0x976ea74026e726554db657fa54763abd0c3a0aa9/1798894800', 'hour', '0x976ea74026e726554db657fa54763abd0c3a0aa9', NULL, 1798894800, 0, '{"operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}');
INSERT INTO aioum_index.records VALUES ('hour/0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc/1798894800', 'hour', '0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', NULL, 1798894800, 0, '{"operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}');
INSERT INTO aioum_index.records VALUES ('hour/0x15d34aaf54267db7d7c367839aaf71a00a2c6a65/1798894800', 'hour', '0x15d34aaf54267db7d7c367839aaf71a00a2c6a65', NULL, 1798894800, 0, '{"operator":"0x15d34aaf54267db7d7c367839aaf71a00a2c6a65","start":1798894800,"stake":"10000000000000000000000","earned":{},"ratings":0,"scoreSum":0}');
INSERT INTO aioum_index.records VALUES ('step/1811939328', 'step', '1761607680', NULL, 1811939328, 0, '{"position":"1811939328","session":"1761607680","event":"rated","amount":null,"time":1798897651,"block":108,"txHash":"0xd43d07a90655ced853367e537f46caaa45ec77068e21e68f4d7ca8ddb6c3f3a4"}');
INSERT INTO aioum_index.records VALUES ('rating/1811939328', 'rating', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1811939328, 0, '{"position":"1811939328","sessionId":"29827348611219878337258947376559195208071611957169229717046461822239190570802","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","score":100,"weight":"200000","time":1798897651}');
INSERT INTO aioum_index.records VALUES ('step/1845493760', 'step', '1845493760', NULL, 1845493760, 0, '{"position":"1845493760","session":"1845493760","event":"opened","amount":"5000000","time":1798897652,"block":110,"txHash":"0x8b5fb4d9f56e3e16a294b533031dd8536c5e9aa747af6bb17f2689a390c3dba8"}');
INSERT INTO aioum_index.records VALUES ('operator/0x70997970c51812dc3a010c7d01b50e0d17dc79c8', 'operator', NULL, NULL, 0, 119, '{"address":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","endpoint":"http://127.0.0.1:41583","nodeSigner":null,"selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":58,"maxConcurrent":120,"stale":false,"ratings":1,"activeSessions":1,"sessions":2,"disputes":1,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"4000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"3400000"},"hour":{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"3400000"},"ratings":1,"scoreSum":100}}');
INSERT INTO aioum_index.records VALUES ('session/54501396278376385354543070213378932127097508602482406125274076378782632583841', 'session', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1845493760, 119, '{"id":"54501396278376385354543070213378932127097508602482406125274076378782632583841","position":"1845493760","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","serviceId":"1","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"disputed","openedAt":1798897652,"closedAt":null,"deposited":"5000000","spent":"0","operatorNet":"0","protocolFee":"0","delegatorShare":"0","refund":"0","score":null,"disputeId":"1"}');
INSERT INTO aioum_index.records VALUES ('operator/0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', 'operator', NULL, NULL, 0, 119, '{"address":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","endpoint":"http://127.0.0.1:51879","nodeSigner":"0xbcd4042de499d14e55001ccbb24a551f3b954096","selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":52,"maxConcurrent":120,"stale":false,"ratings":1,"activeSessions":1,"sessions":2,"disputes":0,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"hour":{"operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}}');
INSERT INTO aioum_index.records VALUES ('operator/0x15d34aaf54267db7d7c367839aaf71a00a2c6a65', 'operator', NULL, NULL, 0, 119, '{"address":"0x15d34aaf54267db7d7c367839aaf71a00a2c6a65","endpoint":"","nodeSigner":null,"selfStake":"10000000000000000000000","stake":"10000000000000000000000","rating":50,"maxConcurrent":100,"stale":false,"ratings":0,"activeSessions":0,"sessions":0,"disputes":0,"disputesUpheld":0,"volume":{},"earned":{},"hour":{"operator":"0x15d34aaf54267db7d7c367839aaf71a00a2c6a65","start":1798894800,"stake":"10000000000000000000000","earned":{},"ratings":0,"scoreSum":0}}');
INSERT INTO aioum_index.records VALUES ('operator/0x976ea74026e726554db657fa54763abd0c3a0aa9', 'operator', NULL, NULL, 0, 119, '{"address":"0x976ea74026e726554db657fa54763abd0c3a0aa9","endpoint":"http://127.0.0.1:50197","nodeSigner":"0x71be63f3384f5fb98995898a86b02fb2426c5788","selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":52,"maxConcurrent":120,"stale":false,"ratings":1,"activeSessions":1,"sessions":2,"disputes":0,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"hour":{"operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}}');
INSERT INTO aioum_index.records VALUES ('step/1946157056', 'step', '1845493760', NULL, 1946157056, 119, '{"position":"1946157056","session":"1845493760","event":"disputed","amount":null,"time":1798897655,"block":116,"txHash":"0x54caf90fbd07e9dac3609997215bb296b0fbb935f24df9e69d31376b5bcc93a6"}');
INSERT INTO aioum_index.records VALUES ('dispute/1', 'dispute', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8', '0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc', 1946157056, 119, '{"id":"1","position":"1946157056","sessionId":"54501396278376385354543070213378932127097508602482406125274076378782632583841","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","status":"open","evidenceURI":"data:;base64,bm8gYW5zd2Vy#sha256=ad03eb5e16bba9a9708207d3cd5aa7cdd52018bdb254220b2400958d6d922b22","answerURI":null,"raisedAt":1798897655,"resolvedAt":null,"slashed":"0","reward":"0"}');
INSERT INTO aioum_index.replaced VALUES ('operator/0x70997970c51812dc3a010c7d01b50e0d17dc79c8', 0, '{"address":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","endpoint":"http://127.0.0.1:41583","nodeSigner":null,"selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":0,"maxConcurrent":0,"stale":true,"ratings":1,"activeSessions":1,"sessions":2,"disputes":0,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"4000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"3400000"},"hour":{"operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"3400000"},"ratings":1,"scoreSum":100}}', 119);
INSERT INTO aioum_index.replaced VALUES ('operator/0x15d34aaf54267db7d7c367839aaf71a00a2c6a65', 0, '{"address":"0x15d34aaf54267db7d7c367839aaf71a00a2c6a65","endpoint":"","nodeSigner":null,"selfStake":"10000000000000000000000","stake":"10000000000000000000000","rating":0,"maxConcurrent":0,"stale":true,"ratings":0,"activeSessions":0,"sessions":0,"disputes":0,"disputesUpheld":0,"volume":{},"earned":{},"hour":{"operator":"0x15d34aaf54267db7d7c367839aaf71a00a2c6a65","start":1798894800,"stake":"10000000000000000000000","earned":{},"ratings":0,"scoreSum":0}}', 119);
INSERT INTO aioum_index.replaced VALUES ('operator/0x976ea74026e726554db657fa54763abd0c3a0aa9', 0, '{"address":"0x976ea74026e726554db657fa54763abd0c3a0aa9","endpoint":"http://127.0.0.1:50197","nodeSigner":"0x71be63f3384f5fb98995898a86b02fb2426c5788","selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":0,"maxConcurrent":0,"stale":true,"ratings":1,"activeSessions":1,"sessions":2,"disputes":0,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"hour":{"operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}}', 119);
INSERT INTO aioum_index.replaced VALUES ('operator/0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc', 0, '{"address":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","endpoint":"http://127.0.0.1:51879","nodeSigner":"0xbcd4042de499d14e55001ccbb24a551f3b954096","selfStake":"12000000000000000000000","stake":"12000000000000000000000","rating":0,"maxConcurrent":0,"stale":true,"ratings":1,"activeSessions":1,"sessions":2,"disputes":0,"disputesUpheld":0,"volume":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"1000000"},"earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"hour":{"operator":"0x9965507d1a55bcc2695c58ba16fb37d819b0a4dc","start":1798894800,"stake":"12000000000000000000000","earned":{"0x5fbdb2315678afecb367f032d93f642f64180aa3":"850000"},"ratings":1,"scoreSum":100}}', 119);
INSERT INTO aioum_index.replaced VALUES ('session/54501396278376385354543070213378932127097508602482406125274076378782632583841', 0, '{"id":"54501396278376385354543070213378932127097508602482406125274076378782632583841","position":"1845493760","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x70997970c51812dc3a010c7d01b50e0d17dc79c8","serviceId":"1","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","status":"open","openedAt":1798897652,"closedAt":null,"deposited":"5000000","spent":"0","operatorNet":"0","protocolFee":"0","delegatorShare":"0","refund":"0","score":null,"disputeId":null}', 119);
INSERT INTO aioum_index.store_format VALUES (1);
INSERT INTO aioum_index.words VALUES ('count', 4);
INSERT INTO aioum_index.words VALUES ('demo', 4);
INSERT INTO aioum_index.words VALUES ('echo', 4);
INSERT INTO aioum_index.words VALUES ('mcp', 4);
INSERT INTO aioum_index.words VALUES ('return', 2);
INSERT INTO aioum_index.words VALUES ('text', 4);
INSERT INTO aioum_index.words VALUES ('tool', 4);
INSERT INTO aioum_index.words VALUES ('word', 4);
INSERT INTO aioum_index.words VALUES ('wordcount', 2);
INSERT INTO aioum_index.words VALUES ('*', 4);
INSERT INTO aioum_node_ledger.earnings VALUES (4, '\x5fbdb2315678afecb367f032d93f642f64180aa3', '{"serviceId":4,"asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","sessions":0,"openSessions":0,"calls":1,"collected":"1000000","net":"1000000","uncollected":"0","lost":"0"}');
INSERT INTO aioum_node_ledger.node_keys VALUES ('\x701b615bbdfb9de65240bc28bd21bbc0d996645a3dd57e7b12bc2bdf6f192c82', NULL);
INSERT INTO aioum_node_ledger.progress VALUES ('ledger-4063eac98bad-976ea74026e726554db657fa54763abd0c3a0aa9', 1, 99);
INSERT INTO aioum_node_ledger.records VALUES ('\x101c4327d40f2dc55b19fa665e121a1116487589020d71bac8d95360380cdd71', 0, '\xe576fbb2b62ff168210ad503ca95d6e4', '\x31e36888e50bb8818bd4f59f04e0beabdd9c5dca79a52f936d9ff19ccf022062', 1798897648, '\x000000000000000000000000000f4240', '\x330f34779f5099b8ad697aeb93c4ae3bb4e40ca1b2e73d43ace1bfbeaa413c92176e23de0361b38baf184c10e191ab1a95148bf66fb444bafbcc83686d366e961b', 1, NULL, NULL, NULL);
INSERT INTO aioum_node_ledger.records VALUES ('\x101c4327d40f2dc55b19fa665e121a1116487589020d71bac8d95360380cdd71', 1, '\xe576fbb2b62ff168210ad503ca95d6e4', '\x31e36888e50bb8818bd4f59f04e0beabdd9c5dca79a52f936d9ff19ccf022062', 1798897648, NULL, NULL, NULL, 0, '\xac28c22eec9ea78a01bf46b0e9d158cd7e6d67d68ace7f411362518b8e0ab636', 0);
INSERT INTO aioum_node_ledger.records VALUES ('\x101c4327d40f2dc55b19fa665e121a1116487589020d71bac8d95360380cdd71', 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO aioum_node_ledger.records VALUES ('\xa2b28a8dc8538f9fe9276443b1078bd552c13e857cf4fb50cf7b3ce99c3b0816', 0, '\x0a79225d51d4bab473832a36676f091e', '\xbea6fdf7f9219cf36adeaf828b667a5d6c45d6f91c5628e965673fce376761fa', 1798897649, '\x000000000000000000000000000f4240', '\xe610d5b90b091bcacac0e02c7cdfa17dd4ebae3edfc7d5c2fbeeb726699310ea1909f49d542eaeb6659c15f9d4772332bcc7131e7382ca35820c48ee260b04821b', 1, NULL, NULL, NULL);
INSERT INTO aioum_node_ledger.records VALUES ('\xa2b28a8dc8538f9fe9276443b1078bd552c13e857cf4fb50cf7b3ce99c3b0816', 1, '\x0a79225d51d4bab473832a36676f091e', '\xbea6fdf7f9219cf36adeaf828b667a5d6c45d6f91c5628e965673fce376761fa', 1798897649, NULL, NULL, NULL, 0, '\x125cb5bd94370615b5905653a79b0dde1a21f2f9c8c37f42d63ea567f018cc71', 154);
INSERT INTO aioum_node_ledger.records VALUES ('\xa2b28a8dc8538f9fe9276443b1078bd552c13e857cf4fb50cf7b3ce99c3b0816', 2, '\xd639a38bb7c990b87d3b571ff71d9c52', '\xb29887295c76d47e99656f6ccd7e17627541eb84335f919eb15af140194947e6', 1798897649, '\x000000000000000000000000001e8480', '\x5331819b5f9c8b867cbf99850716e6e421e2044249fc7af5690a4383e3f21db2689d19c72992e61b0882781ef033028664f2a56ee6c3d40110d08fad887b82ff1c', 1, NULL, NULL, NULL);
INSERT INTO aioum_node_ledger.records VALUES ('\xa2b28a8dc8538f9fe9276443b1078bd552c13e857cf4fb50cf7b3ce99c3b0816', 3, '\xd639a38bb7c990b87d3b571ff71d9c52', '\xb29887295c76d47e99656f6ccd7e17627541eb84335f919eb15af140194947e6', 1798897650, NULL, NULL, NULL, 0, '\xdfb9f768e4c6fbffd125bf0bfb6907f80c0fd7bd168f370da8fe0bd3872a6310', 228);
INSERT INTO aioum_node_ledger.responses VALUES (0, 1798897648, 44, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2268656c6c6f227d5d7d');
INSERT INTO aioum_node_ledger.responses VALUES (76, 1798897649, 46, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2262792078343032227d5d7d');
INSERT INTO aioum_node_ledger.responses VALUES (154, 1798897650, 42, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a226f6e65227d5d7d');
INSERT INTO aioum_node_ledger.responses VALUES (228, 1798897650, 42, '\x7b22636f6e74656e74223a5b7b2274797065223a2274657874222c2274657874223a2274776f227d5d7d');
INSERT INTO aioum_node_ledger.sales VALUES ('\x95c9bb748da58e0168a314d801975c68e783b4760d9fec64b7da9231f495a0d1df166c995e289c35e76f9b7e221568adcffdf7e0', '\xdba6c88a01644fcf36f5db36f6edbb606b6b79fe0b61f4113ab098d8350b1d1b', 84, 1798901249, 1, 'paid', 76, '\x0cb928ae50fbcbe5f7cc56f2ac8e003b8d01e9f31b6c2c3fd5c3b71cb550bdf4', '0x66d5353b42441e6f8e2307ddf747da44b46dcf419e1f899feb03b8a3d9ca9945');
INSERT INTO aioum_node_ledger.sessions VALUES ('\x101c4327d40f2dc55b19fa665e121a1116487589020d71bac8d95360380cdd71', 1798901249, 0, 97, 1798897648, '{"session":{"id":"7286940785921661988709142359573711912315516583552312372770463718182985981297","status":"settled","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","serviceId":"4","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","signer":"0xb46d0b20887f0b017a2ab0d2daa9f9b55152497a","bound":true,"price":"1000000","deposited":"1000000","spent":"1000000","protocolFeeBps":500,"delegatorShareBps":1000,"timeout":86400,"deadline":1798984048,"closeRequested":false},"firstSeen":1798897648,"block":97,"closedBy":"0xec321ffe274a654fa9d003da54b4afb02a2b9571d7cfc967616684eca401f204","forgetAt":1798901249}');
INSERT INTO aioum_node_ledger.sessions VALUES ('\xa2b28a8dc8538f9fe9276443b1078bd552c13e857cf4fb50cf7b3ce99c3b0816', 1798901249, 1, 103, 1798897649, '{"session":{"id":"73590136511464877842379491624952722074424407881866124710809196996986421315606","status":"open","client":"0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc","operator":"0x976ea74026e726554db657fa54763abd0c3a0aa9","serviceId":"4","asset":"0x5fbdb2315678afecb367f032d93f642f64180aa3","signer":"0x2705854cbffc6c12b4d807e5f1a006b6981d6cf7","bound":true,"price":"1000000","deposited":"5000000","spent":"0","protocolFeeBps":500,"delegatorShareBps":1000,"timeout":86400,"deadline":1798984049,"closeRequested":false},"firstSeen":1798897649,"block":103,"closedBy":null,"forgetAt":null}');
INSERT INTO aioum_node_ledger.store_format VALUES (2);
SELECT pg_catalog.setval('aioum_node_ledger.runs', 1, true);
ALTER TABLE ONLY aioum_index.catalogues
    ADD CONSTRAINT catalogues_pkey PRIMARY KEY (service);
ALTER TABLE ONLY aioum_index.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (block);
ALTER TABLE ONLY aioum_index.listing_terms
    ADD CONSTRAINT listing_terms_pkey PRIMARY KEY (term, id);
ALTER TABLE ONLY aioum_index.listings
    ADD CONSTRAINT listings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY aioum_index.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (operator);
ALTER TABLE ONLY aioum_index.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (key);
ALTER TABLE ONLY aioum_index.replaced
    ADD CONSTRAINT replaced_pkey PRIMARY KEY (key, replaced_at);
ALTER TABLE ONLY aioum_index.words
    ADD CONSTRAINT words_pkey PRIMARY KEY (word);
ALTER TABLE ONLY aioum_node_ledger.earnings
    ADD CONSTRAINT earnings_pkey PRIMARY KEY (service, asset);
ALTER TABLE ONLY aioum_node_ledger.node_keys
    ADD CONSTRAINT node_keys_pkey PRIMARY KEY (secret);
ALTER TABLE ONLY aioum_node_ledger.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (session, number);
ALTER TABLE ONLY aioum_node_ledger.responses
    ADD CONSTRAINT responses_pkey PRIMARY KEY (key);
ALTER TABLE ONLY aioum_node_ledger.sales
    ADD CONSTRAINT sales_pkey PRIMARY KEY (id);
ALTER TABLE ONLY aioum_node_ledger.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
CREATE INDEX listings_by_service ON aioum_index.listings USING btree (service);
CREATE INDEX records_by_block ON aioum_index.records USING btree (block) WHERE (block > 0);
CREATE INDEX records_by_client ON aioum_index.records USING btree (kind, client, "position") WHERE (client IS NOT NULL);
CREATE INDEX records_by_kind ON aioum_index.records USING btree (kind, "position");
CREATE INDEX records_by_parent ON aioum_index.records USING btree (kind, parent, "position") WHERE (parent IS NOT NULL);
CREATE INDEX sales_by_age ON aioum_node_ledger.sales USING btree (forget_at);
CREATE INDEX sessions_block ON aioum_node_ledger.sessions USING btree (block);
CREATE INDEX sessions_due ON aioum_node_ledger.sessions USING btree (wake_at);
CREATE INDEX sessions_owed ON aioum_node_ledger.sessions USING btree (owed) WHERE (owed = 1);
CREATE TRIGGER listing_removed AFTER DELETE ON aioum_index.listings FOR EACH ROW EXECUTE FUNCTION aioum_index.listing_removed();
CREATE TRIGGER listings_added AFTER INSERT ON aioum_index.listings REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION aioum_index.listings_added();
