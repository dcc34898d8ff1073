/* The page's own files, which the build has turned into arrays. They hold nothing about any job. */
#include "server/http/route.h"

#include "server/http/page_files.h"

#define SCRIPT "text/javascript; charset=utf-8"

#define DEFINE_RENDER(file)                                                                        \
    static bool render_##file(srv_http_request *request) {                                         \
        topo_buf_append(&request->body, file, sizeof(file));                                       \
        return true;                                                                               \
    }

DEFINE_RENDER(index_html)
DEFINE_RENDER(page_css)
DEFINE_RENDER(icon_svg)
DEFINE_RENDER(app_js)
DEFINE_RENDER(common_js)
DEFINE_RENDER(map_js)
DEFINE_RENDER(rank_js)

const srv_http_route srv_page_routes[] = {
    {"/", SRV_HTTP_ASSET, "text/html; charset=utf-8", NULL, render_index_html},
    {"/page/page.css", SRV_HTTP_ASSET, "text/css; charset=utf-8", NULL, render_page_css},
    {"/page/icon.svg", SRV_HTTP_ASSET, "image/svg+xml", NULL, render_icon_svg},
    {"/page/app.js", SRV_HTTP_ASSET, SCRIPT, NULL, render_app_js},
    {"/page/common.js", SRV_HTTP_ASSET, SCRIPT, NULL, render_common_js},
    {"/page/map.js", SRV_HTTP_ASSET, SCRIPT, NULL, render_map_js},
    {"/page/rank.js", SRV_HTTP_ASSET, SCRIPT, NULL, render_rank_js},
    {0},
};
