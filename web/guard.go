package web

import (
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/tipstream/tipstream/stream/broker"
)

// guard keeps other sites out of the user's browser session. On loopback there may be
// no key, so a page must not get in by its own name, which it can point at this machine.
func guard(next http.Handler, onLoopback bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		switch origin := r.Header.Get("Origin"); {
		case onLoopback && !isLocal(r.Host):
			writeError(w, failure{http.StatusForbidden, errors.New("the Host header must be localhost or a loopback address")})
		case onLoopback && (origin != "" && origin != "http://"+r.Host || embeddedElsewhere(r)):
			writeError(w, failure{http.StatusForbidden, errors.New("requests from another origin are refused")})
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// embeddedElsewhere recognises the requests that carry no Origin, such as those of an
// image on another site. A link from there is fine.
func embeddedElsewhere(r *http.Request) bool {
	return strings.HasSuffix(r.Header.Get("Sec-Fetch-Site"), "-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}

func isLocal(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func withKey(key broker.Secret, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if key != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(given), []byte(key)) != 1) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, failure{http.StatusUnauthorized, errors.New(`send the API key as "Authorization: Bearer KEY"`)})
			return
		}
		next.ServeHTTP(w, r)
	}
}
