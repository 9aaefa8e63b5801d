#pragma once

#include "abi/aclnn_entry.h"

namespace aclnn {

ACLNN(AddRmsNorm, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double epsilon,
      OUT aclTensor* yOut, OUT aclTensor* rstdOut, OUT aclTensor* xOut);
ACLNN(GemmaRmsNorm, const aclTensor* x, const aclTensor* gamma, double epsilon,
      OUT const aclTensor* yOut, OUT const aclTensor* rstdOut);
ACLNN(AddRmsNormQuant, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      const aclTensor* scales1, OPT const aclTensor* scales2Optional,
      OPT const aclTensor* zeroPoints1Optional, OPT const aclTensor* zeroPoints2Optional,
      int64_t axis, double epsilon, bool divMode, OUT aclTensor* y1Out, OPT OUT aclTensor* y2Out,
      OUT aclTensor* xOut);
ACLNN(AddRmsNormQuantV2, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      const aclTensor* scales1, OPT const aclTensor* scales2Optional,
      OPT const aclTensor* zeroPoints1Optional, OPT const aclTensor* zeroPoints2Optional,
      OPT const aclTensor* betaOptional, int64_t axis, double epsilon, bool divMode,
      OUT aclTensor* y1Out, OPT OUT aclTensor* y2Out, OUT aclTensor* xOut,
      OPT OUT aclTensor* rmsNormOut);
ACLNN(AddRmsNormDynamicQuantV2, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
      OPT const aclTensor* smoothScale1Optional, OPT const aclTensor* smoothScale2Optional,
      OPT const aclTensor* betaOptional, double epsilon, OPT const aclBoolArray* outputMask,
      OPT OUT aclTensor* y1Out, OPT OUT aclTensor* y2Out, OUT aclTensor* xOut,
      OPT OUT aclTensor* scale1Out, OPT OUT aclTensor* scale2Out);
ACLNN(RmsNormQuant, const aclTensor* x, const aclTensor* gamma, const aclTensor* beta,
      const aclTensor* scale, const aclTensor* offset, double epsilon, OUT aclTensor* y);
ACLNN(GroupNormSilu, const aclTensor* self, OPT const aclTensor* gamma, OPT const aclTensor* beta,
      int64_t group, double eps, OUT aclTensor* out, OUT aclTensor* meanOut,
      OUT aclTensor* rstdOut);
ACLNN(GroupNormSwish, const aclTensor* x, const aclTensor* gamma, const aclTensor* beta,
      int64_t numGroups, OPT char* dataFormatOptional, double eps, bool activateSwish,
      double swishScale, OUT const aclTensor* yOut, OUT const aclTensor* meanOut,
      OUT const aclTensor* rstdOut);
ACLNN(GroupNormSwishGrad, const aclTensor* dy, const aclTensor* mean, const aclTensor* rstd,
      const aclTensor* x, const aclTensor* gamma, const aclTensor* beta, int64_t numGroups,
      OPT char* dataFormatOptional, double swishScale, bool dgammaIsRequire, bool dbetaIsRequire,
      OUT const aclTensor* dxOut, OUT const aclTensor* dgammaOut, OUT const aclTensor* dbetaOut);

}  // namespace aclnn
