// Takes the place of download.cpp in a build without libcurl and OpenSSL.
#include "hub/download.hpp"
#include "terminal/failure.hpp"

namespace cli::hub {

void download(const std::string&, const std::filesystem::path&, Parts, bool) {
  fail(ErrorCode::bad_model,
       "this program was built without downloads; give the model's folder as --model, or build it "
       "again with -DGPT2_DOWNLOADS=ON");
}

}  // namespace cli::hub
