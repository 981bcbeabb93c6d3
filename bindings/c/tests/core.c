/* The core layer. tests/bindings/test_c.py writes the two included files and runs this. */
#include "expect.h"

typedef const char *str;

static aioum_slice text(str characters) { return (aioum_slice){characters, strlen(characters)}; }

/* The bytes last until the next call. */
static aioum_slice unhex(str hex) {
    static unsigned char bytes[128];
    size_t len = 0;
    for (hex += 2; *hex; hex += 2) sscanf(hex, "%2hhx", &bytes[len++]);
    return (aioum_slice){bytes, len};
}

static aioum_bytes32 bytes32(str hex) {
    aioum_bytes32 value;
    memcpy(value.bytes, unhex(hex).data, sizeof value.bytes);
    return value;
}

static aioum_domain domain_of(uint64_t chain, str manager) {
    aioum_domain domain = {.chain_id = chain};
    strcpy(domain.payment_manager.text, manager);
    return domain;
}

static void vouchers(uint64_t chain, str manager, str session, str amount, str expected, str key,
                     str account, str expected_digest) {
    aioum_domain domain = domain_of(chain, manager);
    aioum_signer *signer;
    aioum_bytes32 digest;
    aioum_signature signature;
    aioum_address recovered;
    OK(aioum_signer_from_hex(key, &signer));
    OK(aioum_voucher_digest(&domain, session, amount, &digest));
    EXPECT(memcmp(digest.bytes, unhex(expected_digest).data, 32) == 0);
    OK(aioum_voucher_sign(signer, &domain, session, amount, &signature));
    EXPECT(memcmp(signature.bytes, unhex(expected).data, 65) == 0);
    OK(aioum_voucher_recover(&domain, session, amount, unhex(expected), &recovered));
    SAME(recovered.text, account);
    aioum_signer_free(signer);
}

static void rejectedSignatures(uint64_t chain, str manager, str session, str amount, str hex) {
    aioum_domain domain = domain_of(chain, manager);
    aioum_address untouched = {"untouched"};
    FAILS(aioum_voucher_recover(&domain, session, amount, unhex(hex), &untouched),
          AIOUM_INVALID_SIGNATURE);
    SAME(untouched.text, "untouched");
}

static void expect_digest(aioum_signing_request *request, str digest) {
    EXPECT(memcmp(request->digest.bytes, unhex(digest).data, 32) == 0);
    EXPECT(strstr(request->summary.data, "USDC") && request->typed_data.len > 0);
    EXPECT(request->transaction.data == NULL);
    aioum_signing_request_free(request);
}

static void sessions(uint64_t chain, str manager, str client, str service, str operator_address,
                     str asset, str deposit, str key, str max_price, str salt, str expected_id,
                     uint64_t expires, str eip3009, str permit, str permit2) {
    aioum_domain domain = domain_of(chain, manager);
    aioum_terms terms = {.service_id = strtoull(service, NULL, 10), .salt = bytes32(salt)};
    strcpy(terms.client.text, client);
    strcpy(terms.operator_address.text, operator_address);
    strcpy(terms.asset.text, asset);
    strcpy(terms.deposit.text, deposit);
    strcpy(terms.session_key.text, key);
    strcpy(terms.max_price.text, max_price);
    aioum_uint id;
    OK(aioum_terms_session_id(&domain, &terms, &id));
    SAME(id.text, expected_id);

    aioum_token_domain token = {"USD Coin", "2"};
    aioum_signing_request *request, *terms_request;
    for (int by_token = 0; by_token < 2; by_token++) {
        aioum_authorization *open;
        OK(aioum_authorization_new(&domain, "USDC", &terms, by_token ? &token : NULL, expires, &open));
        OK(aioum_authorization_signing_request(open, &request));
        expect_digest(request, by_token ? eip3009 : permit2);
        aioum_authorization_free(open);
    }
    OK(aioum_terms_permit(&domain, "USDC", &terms, &token, "0", expires, &request, &terms_request));
    expect_digest(request, permit);
    aioum_signing_request_free(terms_request);
}

static void splits(str gross, uint16_t fee, uint16_t share, str treasury, str stakers, str rest) {
    aioum_split split;
    OK(aioum_split_fees(gross, fee, share, &split));
    SAME(split.treasury.text, treasury);
    SAME(split.stakers.text, stakers);
    SAME(split.operator_share.text, rest);
}

static void amounts(str written, str asset, str units, str printed) {
    aioum_amount amount;
    OK(aioum_amount_parse(written, &amount));
    SAME(amount.asset, asset);
    SAME(amount.units.text, units);
    OK(aioum_amount_from_units(asset, units, &amount));
    SAME(amount.text, printed);
}

static void rejectedAmounts(str written) {
    aioum_amount amount;
    FAILS(aioum_amount_parse(written, &amount), AIOUM_INVALID_AMOUNT);
}

static void challenges(str header, str network, str asset, str amount, str pay_to) {
    aioum_challenge challenge;
    OK(aioum_challenge_parse(header, &challenge));
    SAME(challenge.network, network);
    SAME(challenge.asset.text, asset);
    SAME(challenge.amount.text, amount);
    SAME(challenge.pay_to.text, pay_to);
}

static void rejectedChallenges(str header) {
    aioum_challenge challenge;
    FAILS(aioum_challenge_parse(header, &challenge), AIOUM_INVALID_CHALLENGE);
}

static void boundCall(uint64_t chain, str manager, str session, str price, str signature,
                      str session_key, str node_key, str operator_address, str nonce_hex, str hello,
                      str tool, str arguments, str id, str mac, str receipt, str response) {
    aioum_domain domain = domain_of(chain, manager);
    aioum_bytes32 nonce = bytes32(nonce_hex);
    aioum_signer *key;
    aioum_address node_address;
    aioum_node *node;
    OK(aioum_signer_from_hex(node_key, &key));
    OK(aioum_signer_address(key, &node_address));
    aioum_signer_free(key);
    FAILS(aioum_node_verify(&domain, operator_address, manager, &nonce, text(hello), &node),
          AIOUM_UNTRUSTED_NODE);
    OK(aioum_node_verify(&domain, operator_address, node_address.text, &nonce, text(hello), &node));

    aioum_payer *payer;
    aioum_request *request;
    aioum_buffer buffer;
    OK(aioum_signer_from_hex(session_key, &key));
    OK(aioum_payer_new(node, session, key, price, "1", price, &payer));
    FAILS(aioum_payer_call(payer, tool, arguments, unhex(id), &request), AIOUM_DEPOSIT_SHORT);
    expect_figure("missing", "999999");
    expect_figure("price", NULL);
    OK(aioum_payer_set_deposited(payer, price));
    OK(aioum_payer_call(payer, tool, arguments, unhex(id), &request));
    OK(aioum_request_body(request, &buffer));
    EXPECT(strstr(buffer.data, signature) && strstr(buffer.data, mac));
    aioum_buffer_free(&buffer);
    aioum_request_free(request);

    OK(aioum_payer_save(payer, &buffer));
    aioum_payer_free(payer);
    OK(aioum_payer_restore(buffer.data, key, &payer));
    aioum_buffer_free(&buffer);
    OK(aioum_payer_open_calls(payer, &buffer));
    OK(aioum_payer_cancel(payer, (aioum_slice){buffer.data, buffer.len}, &request));
    aioum_buffer_free(&buffer);
    aioum_buffer_free(&buffer);

    aioum_answer answer;
    aioum_tally tally;
    FAILS(aioum_payer_receive(payer, request, 200, receipt, text("{}"), &answer),
          AIOUM_INVALID_RECEIPT);
    OK(aioum_payer_receive(payer, request, 200, receipt, text(response), &answer));
    EXPECT(answer.ending == AIOUM_ENDING_DELIVERED);
    SAME(answer.response.data, response);
    OK(aioum_payer_tally(payer, &tally));
    SAME(tally.paid.text, price);
    aioum_buffer_free(&answer.response);
    aioum_request_free(request);
    aioum_payer_free(payer);
    aioum_signer_free(key);
    aioum_node_free(node);
}

static void malformed_arguments(void) {
    aioum_amount amount;
    aioum_bytes32 digest;
    size_t count;
    aioum_domain unterminated = {0};
    memset(unterminated.payment_manager.text, '1', sizeof unterminated.payment_manager.text);
    FAILS(aioum_amount_parse(NULL, &amount), AIOUM_INVALID_ARGUMENT);
    SAME(aioum_error_message(), "`text` is NULL");
    FAILS(aioum_amount_parse("1 \xff", &amount), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_voucher_digest(NULL, "1", "1", &digest), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_voucher_digest(&unterminated, "1", "1", &digest), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_offer_count((aioum_slice){NULL, 1}, &count), AIOUM_INVALID_ARGUMENT);
    FAILS(aioum_offer_count((aioum_slice){"", SIZE_MAX}, &count), AIOUM_INVALID_ARGUMENT);
}

int main(void) {
    SAME(aioum_error_message(), "");
#include "vectors.inc"
#include "nulls.inc"
    malformed_arguments();
    return 0;
}
