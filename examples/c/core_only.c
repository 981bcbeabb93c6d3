/* Pays for a call with the core alone: all networking is this program's, here with libcurl 7.84+.
 *
 *     cc core_only.c $(pkg-config --cflags --libs aioum libcurl) -o core_only
 *     AIOUM_PRIVATE_KEY=0x... ./core_only "$(cat ~/.aioum/devnet/deployments.json)"
 */
#include "check.h"

#include <curl/curl.h>
#include <string.h>
#include <time.h>

static CURL *curl;
static aioum_deployments *deployments;

/* The last reply. */
static long http_status;
static char reply[1 << 16];
static size_t reply_len;
#define REPLY ((aioum_slice){reply, reply_len})

static size_t collect(char *data, size_t size, size_t count, void *unused) {
    (void)unused;
    size_t len = size * count;
    if (len > sizeof reply - reply_len) return 0;
    memcpy(reply + reply_len, data, len);
    reply_len += len;
    return len;
}

/* `server` names a URL in the deployments file. Without a body this is a GET. */
static void exchange(const char *server, const char *path, const char *body) {
    aioum_buffer base;
    char url[2048];
    check(aioum_deployments_entry(deployments, server, &base));
    snprintf(url, sizeof url, "%s%s", base.data ? base.data : "", path);
    aioum_buffer_free(&base);

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(curl, body ? CURLOPT_POST : CURLOPT_HTTPGET, 1L);
    reply_len = 0;
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);
    if (code != CURLE_OK || (http_status != 200 && http_status != 402)) {
        fprintf(stderr, "%s: %s %.*s\n", server, curl_easy_strerror(code), (int)reply_len, reply);
        exit(1);
    }
}

static void post(const char *server, const aioum_request *request) {
    aioum_buffer path, body;
    check(aioum_request_path(request, &path));
    check(aioum_request_body(request, &body));
    exchange(server, path.data, body.data);
    aioum_buffer_free(&path);
    aioum_buffer_free(&body);
}

static void post_and_free(const char *server, aioum_request *request) {
    post(server, request);
    aioum_request_free(request);
}

/* Trusts the node only as far as the chain agrees with it. */
static aioum_node *verify_node(const aioum_domain *domain, aioum_offer *offer) {
    aioum_request *request;
    check(aioum_request_unpaid("wordcount", "{}", &request));
    post_and_free("nodeUrl", request);
    check(aioum_offer_read(REPLY, 0, offer));

    aioum_address node_key;
    check(aioum_offer_query(deployments, offer, &request));
    post_and_free("rpcUrl", request);
    check(aioum_offer_check(deployments, offer, REPLY, &node_key));

    aioum_bytes32 nonce;
    aioum_buffer path;
    aioum_node *node;
    check(aioum_bytes32_random(&nonce));
    check(aioum_node_hello_path(&nonce, &path));
    exchange("nodeUrl", path.data, NULL);
    aioum_buffer_free(&path);
    check(aioum_node_verify(domain, offer->operator_address.text, node_key.text, &nonce, REPLY, &node));
    return node;
}

/* The wallet's one signature. */
static void deposit(const aioum_domain *domain, const aioum_terms *terms, const aioum_signer *wallet) {
    aioum_token_domain usdc = {"USD Coin", "2"};
    aioum_authorization *without_fee, *authorization;
    aioum_signing_request *to_sign;
    aioum_signature signature;
    aioum_request *request;
    check(aioum_authorization_new(domain, "USDC", terms, &usdc, time(NULL) + 3600, &without_fee));
    exchange("facilitatorUrl", "/health", NULL);
    check(aioum_authorization_for_facilitator(without_fee, REPLY, &authorization));
    check(aioum_authorization_signing_request(authorization, &to_sign));
    check(aioum_signer_sign_digest(wallet, &to_sign->digest, &signature));
    check(aioum_authorization_signed(authorization, (aioum_slice){signature.bytes, 65}, &request));
    post_and_free("facilitatorUrl", request);
    aioum_signing_request_free(to_sign);
    aioum_authorization_free(authorization);
    aioum_authorization_free(without_fee);
}

static aioum_payer *open_session(const aioum_signer *wallet) {
    aioum_domain domain;
    aioum_offer offer;
    check(aioum_deployments_domain(deployments, &domain));
    aioum_node *node = verify_node(&domain, &offer);

    aioum_bytes32 secret;
    aioum_signer *session_key;
    check(aioum_bytes32_random(&secret));
    check(aioum_signer_new(&secret, &session_key));
    aioum_terms terms = {
        .service_id = offer.service_id,
        .operator_address = offer.operator_address,
        .asset = offer.asset,
        .deposit = {"5000000"},
        .max_price = offer.price,
    };
    check(aioum_signer_address(wallet, &terms.client));
    check(aioum_signer_address(session_key, &terms.session_key));
    check(aioum_bytes32_random(&terms.salt));

    aioum_uint id;
    aioum_payer *payer;
    const char *price = offer.price.text;
    check(aioum_terms_session_id(&domain, &terms, &id));
    check(aioum_payer_new(node, id.text, session_key, price, terms.deposit.text, price, &payer));
    /* A real program stores `secret` and aioum_payer_save here, and after each change. */
    deposit(&domain, &terms, wallet);
    aioum_signer_free(session_key);
    aioum_node_free(node);
    return payer;
}

static void call(const aioum_payer *payer) {
    aioum_request *request;
    aioum_slice random_id = {0};
    check(aioum_payer_call(payer, "wordcount", "{\"text\": \"pay per call\"}", random_id, &request));
    post("nodeUrl", request);

    struct curl_header *receipt = NULL;
    curl_easy_header(curl, "aioum-receipt", 0, CURLH_HEADER, -1, &receipt);
    aioum_answer answer;
    check(aioum_payer_receive(payer, request, http_status, receipt ? receipt->value : NULL, REPLY, &answer));
    if (answer.ending == AIOUM_ENDING_DELIVERED) puts(answer.response.data);
    aioum_buffer_free(&answer.response);
    aioum_request_free(request);
}

int main(int argc, char **argv) {
    aioum_signer *wallet;
    check(aioum_deployments_parse(argc > 1 ? argv[1] : NULL, &deployments));
    check(aioum_signer_from_hex(getenv("AIOUM_PRIVATE_KEY"), &wallet));
    struct curl_slist *headers = curl_slist_append(NULL, "content-type: application/json");
    curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);

    aioum_payer *payer = open_session(wallet);
    call(payer);
    aioum_request *settle;
    check(aioum_payer_settle_and_rate(payer, 100, &settle));
    post_and_free("nodeUrl", settle);

    aioum_payer_free(payer);
    aioum_signer_free(wallet);
    aioum_deployments_free(deployments);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return 0;
}
