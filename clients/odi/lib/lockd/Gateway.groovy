package lockd

import groovy.transform.CompileStatic
import java.security.KeyStore
import java.security.cert.Certificate
import java.security.cert.CertificateException
import java.security.cert.CertificateFactory
import javax.net.ssl.HttpsURLConnection
import javax.net.ssl.SSLContext
import javax.net.ssl.SSLSocketFactory
import javax.net.ssl.TrustManagerFactory

/**
 * Calls lockd over HTTP. A call returns lockd's own answer or throws.
 *
 * Groovy 2.4's JSON classes, and its dynamic calls into the JDK's private classes, break on newer
 * Javas. Hence forms, plain-text replies and static compilation.
 */
@CompileStatic
class Gateway {
    static final int POLL_SECONDS = 5
    private static final int CONNECT_MILLIS = 3000
    private static final int READ_MILLIS = (POLL_SECONDS + 5) * 1000
    private static final long RETRY_PAUSE_MILLIS = 500
    private static final String PRIVATE_URL =
        '(?i)https://.*|http://(localhost|127(\\.\\d{1,3}){3}|\\[::1\\])([:/].*)?'

    private final List<String> urls = []
    private final String apiKey
    private final SSLSocketFactory trust
    private final int retrySeconds
    private final int connectMillis
    private final int readMillis

    /** For an observed plan it tries each address once, and briefly. */
    Gateway(Settings settings, boolean isObserved) {
        for (String url : settings.list('url')) {
            if (!(url ==~ '(?i)https?://([\\w.-]+|\\[[0-9a-f:.]+\\])(:\\d{1,5})?(/[\\w./-]*)?')) {
                throw new LockdException('each url in lockd.conf must look like https://HOST:PORT')
            }
            urls.add(url.replaceAll('/+$', ''))
        }
        if (!urls) {
            throw new LockdException('lockd.conf has no url. Add a line such as url = https://HOST:PORT')
        }
        apiKey = settings.contents('api_key_file')?.trim()
        if (apiKey != null && !(apiKey ==~ '[!-~]+')) {
            throw new LockdException('api_key_file must hold the one line that `lockd keys add` printed')
        }
        boolean waived = settings.flag('insecure_no_tls')
        for (String url : urls) {
            if (apiKey != null && !waived && !(url ==~ PRIVATE_URL)) {
                throw new LockdException("will not send the API key in the clear to ${url}. " +
                    'Use https, or put insecure_no_tls = true in lockd.conf')
            }
        }
        String certificates = settings.contents('ca_file')
        trust = certificates == null ? null : trusting(certificates)
        retrySeconds = isObserved ? 0 : settings.number('retry_seconds', 60)
        int briefMillis = Math.max(1, (int) (settings.number('observe_timeout_seconds', 1) * 1000d / urls.size()))
        connectMillis = isObserved ? briefMillis : CONNECT_MILLIS
        readMillis = isObserved ? briefMillis : READ_MILLIS
    }

    /**
     * Sends the same request, with the same request id, to each address in turn until one answers.
     * A reply counts only if it has `expectedField`, so that a proxy's page is never taken for lockd's answer.
     */
    Map<String, String> call(String method, Map<String, ?> fields, String expectedField) {
        byte[] body = form(fields).getBytes('UTF-8')
        long started = System.nanoTime()
        Map<String, String> troubles = [:]
        while (true) {
            for (String url : new ArrayList<String>(urls)) {
                try {
                    return answer(post(url + '/v1/' + method, body), expectedField)
                } catch (IOException error) {
                    troubles.put(url, url + ': ' + error)
                    // So that this step's later calls start with an address that works.
                    Collections.rotate(urls, -1)
                }
            }
            if (System.nanoTime() - started >= retrySeconds * 1000000000L) {
                throw new LockdException(
                    "no answer to $method in ${retrySeconds}s. ${troubles.values().join('; ')}", 'UNAVAILABLE')
            }
            Thread.sleep(RETRY_PAUSE_MILLIS)
        }
    }

    private static Map<String, String> answer(Map<String, String> reply, String expectedField) {
        String error = reply.get('error')
        if (error == 'UNAVAILABLE' || error == 'INTERNAL') {
            throw new IOException(reply.get('message'))
        }
        if (error) {
            throw new LockdException(reply.get('message'), error)
        }
        if (!reply.containsKey(expectedField)) {
            throw new IOException('the reply is not from lockd')
        }
        reply
    }

    private Map<String, String> post(String url, byte[] body) {
        // The key goes only to the address that was given: through no proxy, and after no redirect.
        HttpURLConnection connection = (HttpURLConnection) new URL(url).openConnection(Proxy.NO_PROXY)
        connection.setInstanceFollowRedirects(false)
        if (trust != null && url.toLowerCase().startsWith('https:')) {
            if (!(connection instanceof HttpsURLConnection)) {
                throw new LockdException("ca_file needs Java's own HTTPS. On WebLogic, set -DUseSunHttpHandler=true")
            }
            ((HttpsURLConnection) connection).setSSLSocketFactory(trust)
        }
        connection.setConnectTimeout(connectMillis)
        connection.setReadTimeout(readMillis)
        connection.setDoOutput(true)
        connection.setRequestProperty('Accept', 'text/plain')
        connection.setRequestProperty('Content-Type', 'application/x-www-form-urlencoded')
        if (apiKey) {
            connection.setRequestProperty('Authorization', 'Bearer ' + apiKey)
        }
        try {
            connection.getOutputStream().write(body)
            int status = connection.getResponseCode()
            InputStream stream = status < 400 ? connection.getInputStream() : connection.getErrorStream()
            byte[] reply = stream == null ? new byte[0] : stream.getBytes()
            // Java does not complain of a reply that was cut short.
            if (reply.length < connection.getContentLength()) {
                throw new IOException('the reply was cut short')
            }
            Map<String, String> fields = parse(new String(reply, 'UTF-8'))
            if (status != 200 && status != 409 && !fields.containsKey('error')) {
                throw new IOException('HTTP status ' + status)
            }
            return fields
        } finally {
            connection.disconnect()
        }
    }

    private static String form(Map<String, ?> fields) {
        List<String> pairs = []
        for (String name : fields.keySet()) {
            Object value = fields.get(name)
            for (Object item : (value instanceof List ? (List) value : [value])) {
                if (item != null) {
                    pairs.add(name + '=' + URLEncoder.encode(item.toString(), 'UTF-8'))
                }
            }
        }
        pairs.join('&')
    }

    private static Map<String, String> parse(String reply) {
        Map<String, String> fields = [:]
        for (String line : reply.split('\n')) {
            String[] parts = line.split('=', 2)
            if (parts.length == 2) {
                fields.put(parts[0], unescape(parts[1]))
            }
        }
        fields
    }

    private static String unescape(String value) {
        List<String> pieces = []
        // Escaped backslashes go first, so that the one in C:\new does not start a newline.
        for (String piece : value.split('\\\\\\\\', -1)) {
            pieces.add(piece.replace('\\n', '\n').replace('\\r', '\r'))
        }
        pieces.join('\\')
    }

    private static SSLSocketFactory trusting(String pem) {
        KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType())
        store.load(null, null)
        try {
            InputStream encoded = new ByteArrayInputStream(pem.getBytes('UTF-8'))
            for (Object each : CertificateFactory.getInstance('X.509').generateCertificates(encoded)) {
                store.setCertificateEntry('ca' + store.size(), (Certificate) each)
            }
        } catch (CertificateException error) {
            throw new LockdException('ca_file must hold PEM certificates: ' + error.getMessage())
        }
        if (store.size() == 0) {
            throw new LockdException('ca_file must hold PEM certificates, but is empty')
        }
        TrustManagerFactory managers = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm())
        managers.init(store)
        SSLContext context = SSLContext.getInstance('TLS')
        context.init(null, managers.getTrustManagers(), null)
        context.getSocketFactory()
    }
}
